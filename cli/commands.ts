import { addAbortSignal } from 'node:stream';
import { Command, Option } from 'commander';
import { formatCount, LOGGERS } from '../base/logger.ts';
import { check } from '../pipeline/check.ts';
import { tail } from '../pipeline/tail.ts';
import { wholeNumber } from './arguments.ts';
import { addConnectorCommands } from './connector-commands.ts';
import { addIndexCommands } from './index-commands.ts';
import { addJoinCommands } from './join-commands.ts';
import * as render from './render.ts';
import { inSession, print } from './session.ts';

export function program(): Command {
  const root = new Command('evert')
    .description('Postgres changes into a log, joins on it, and search indexes from it.')
    .option('-c, --config <file>', 'the config file', 'evert.yaml')
    .option('--json', 'print the result as JSON')
    .addOption(
      new Option('--log-format <format>', 'of the lines on standard error')
        .choices(Object.keys(LOGGERS))
        .default('text')
        .env('EVERT_LOG_FORMAT'),
    )
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();
  addRunning(root);
  addConnectorCommands(root);
  addRecords(root);
  addJoinCommands(root);
  addIndexCommands(root);
  return root;
}

function addRunning(root: Command): void {
  root
    .command('check')
    .description('check the config, the database, the topics and the schemas, and change nothing')
    .action((_, command) =>
      inSession(command, async ({ pipeline, report }) => {
        const result = await check(pipeline.deployment);
        await report(result, render.checkReport);
        if (!result.ok)
          process.exitCode = result.findings.some(({ code }) => code === 'BAD_CONFIG' || code === 'NO_SUCH_TABLE')
            ? 2
            : 1;
      }),
    );
  root
    .command('run')
    .description('run every part, or the named ones')
    .argument('[name...]')
    .option('--until-caught-up', 'exit once all that is in the inputs now has gone through every part')
    .option('--listen <address>', 'serve HTTP here, in place of server.listen')
    .option('--workers <count>', 'how many threads share the tasks of each join (default: 1)', wholeNumber)
    .action((names, { untilCaughtUp, listen, workers }, command) =>
      inSession(command, async ({ pipeline, signal }) =>
        (await import('../server/serve.ts')).runAndServe(pipeline, { names, untilCaughtUp, workers, listen, signal }),
      ),
    );
  root
    .command('status')
    .description('show the state, lag and watermark of each part, and why it waits')
    .action((_, command) =>
      inSession(command, async ({ pipeline, report }) => report(await pipeline.status(), render.status)),
    );
}

function addRecords(root: Command): void {
  root
    .command('produce')
    .description('append JSON, JSON Lines or CSV to a stream')
    .argument('<stream>')
    .argument('[file]', 'standard input if left out', '-')
    .option('--csv', 'read CSV, whatever the name of the file')
    .action((stream, file, { csv }, command) =>
      inSession(command, async ({ pipeline: { producer }, signal, report }) => {
        const events = await (file === '-'
          ? producer.flow(stream, () => ({
              input: addAbortSignal(signal, process.stdin),
              source: 'stdin',
              format: csv ? 'csv' : 'json',
            }))
          : producer.file(stream, file, signal, csv ? 'csv' : undefined));
        await report({ events }, () => `stored ${formatCount(events)} ${events === 1 ? 'event' : 'events'}`);
      }),
    );
  root
    .command('tail')
    .description('print the records of a table, stream or join as JSON Lines')
    .argument('<name>')
    .option('--from-start', 'begin with the oldest record, not the next one')
    .option('--until-caught-up', 'exit at the records that are there now')
    .option('--headers', "include each record's headers")
    .action((name, options, command) =>
      inSession(command, async ({ pipeline: { deployment }, signal }) => {
        for await (const records of tail(deployment, deployment.config.sources.get(name), {
          ...options,
          signal,
        })) {
          await print(records.map((record) => JSON.stringify(record)).join('\n'));
        }
        if (options.untilCaughtUp) signal.throwIfAborted();
      }),
    );
}
