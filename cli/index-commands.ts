import type { Command } from 'commander';
import type { CutoverOptions, IndexControl, IndexOutcome, RebuildOptions } from '../ops/index-control.ts';
import { parseFilters, parseHistogram } from '../query/search-text.ts';
import { repeated, wholeNumber } from './arguments.ts';
import { addQuery } from './query-command.ts';
import * as render from './render-indexes.ts';
import { inSession } from './session.ts';

export function addIndexCommands(root: Command): void {
  addSearch(root);
  addQuery(root);
  const index = root.command('index').description("list and change an index's generations");
  index
    .command('list')
    .description('show the generations of one index, or of all, and who did what')
    .argument('[index]')
    .action((only, _, command) =>
      inSession(command, async ({ services, report }) => {
        const { indexes } = services.deployment.config;
        const chosen = only === undefined ? indexes.all() : [indexes.get(only)];
        const listings = chosen.map(({ name }) => services.index(name).list());
        await report({ indexes: await Promise.all(listings) }, render.listings);
      }),
    );
  const addCommand = (name: string, description: string): Command =>
    index.command(name).description(description).argument('[index]', 'may be left out when there is one');
  type Act = (control: IndexControl, options: CutoverOptions & RebuildOptions) => Promise<IndexOutcome>;
  const addAction = (name: string, description: string, act: Act): Command =>
    addCommand(name, description).action((indexName, options, command) =>
      inSession(command, async ({ services, signal, report }) =>
        report(await act(services.index(indexName, signal), options), render.outcome),
      ),
    );
  addAction('rebuild', 'build a generation to the config beside the live one', (control, options) =>
    control.rebuild(options),
  )
    .option('--rate <documents>', 'write at most this many a second', wholeNumber)
    .option('--force', 'also when the first records of the source have been deleted');
  addCommand('verify', 'check the newest generation against the log, and try recent queries on it')
    .option('--generation <number>', 'check this one', wholeNumber)
    .action((indexName, options, command) =>
      inSession(command, async ({ services, signal, report }) => {
        const result = await services.index(indexName, signal).verify(options);
        await report(result, render.verification);
        if (!result.ok) process.exitCode = 1;
      }),
    );
  addAction('cutover', 'verify the newest generation, and make it live', (control, options) => control.cutover(options))
    .option('--generation <number>', 'make this one live', wholeNumber)
    .option('--percent <share>', 'send it only this share of the callers', wholeNumber)
    .option('--dry-run', 'make the checks, and move no query')
    .option('--force', 'also when it lags, or fails verification');
  addAction('rollback', 'undo the last cutover', (control, options) => control.rollback(options)).option(
    '--force',
    'also when the old generation lags',
  );
  addAction('drop', 'delete the generation that is not live', (control, options) => control.drop(options)).option(
    '--generation <number>',
    'delete this one',
    wholeNumber,
  );
}

function addSearch(root: Command): void {
  root
    .command('search')
    .description('find the documents that have all the words')
    .argument('<index>')
    .argument('[text...]', 'blank matches every document')
    .option('--prefix', 'the last word need only be the start of one')
    .option('--filter <field=value>', 'or with <, <=, > or >=; may be repeated', repeated)
    .option('--sort <field>', 'or FIELD:desc; may be repeated', repeated)
    .option('--facet <field>', 'count the hits by its values; may be repeated', repeated)
    .option('--facet-limit <count>', 'how many values to show (default: 10)', wholeNumber)
    .option('--histogram <field:interval>', 'count the hits by minute, hour, day, week, month, quarter or year')
    .option('--time-zone <name>', 'of the histogram (default: UTC)')
    .option('--limit <count>', 'how many hits to show (default: 10)', wholeNumber)
    .option('--offset <count>', 'how many hits to skip', wholeNumber)
    .option('--after <lsn>', 'wait until the index has what Postgres had committed there')
    .option('--caller <name>', 'while traffic is split, ask the generation that this caller gets')
    .action((index, words, { filter = [], facet: facets, histogram, timeZone, ...rest }, command) =>
      inSession(command, async ({ services, signal, report }) => {
        const options = {
          ...rest,
          facets,
          filter: parseFilters(filter),
          histogram: parseHistogram(histogram, timeZone),
        };
        await report(await services.search(index, words.join(' '), options, signal), render.hits);
      }),
    );
}
