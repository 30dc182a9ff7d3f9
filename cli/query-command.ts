import { addAbortSignal } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { repeated } from './arguments.ts';
import { prompt } from './prompt.ts';
import * as render from './render-indexes.ts';
import { inSession } from './session.ts';

export function addQuery(root: Command): void {
  root
    .command('query')
    .description('run SQL over an index')
    .argument('[sql]', 'without it, a prompt, or one query from standard input')
    .option('--param <value>', 'of $1, and repeated, of $2 and so on', repeated)
    .option('--after <lsn>', 'wait until the index has what Postgres had committed there')
    .option('--caller <name>', 'while traffic is split, ask the generation that this caller gets')
    .action((given, { param: params, ...options }, command) =>
      inSession(command, async ({ services, signal, report }) => {
        const run = async (sql: string, until: AbortSignal, values?: string[]): Promise<void> => {
          const table = await services.queryTable(sql, { ...options, params: values }, until);
          await report({ rows: table.rows }, () => render.rows(table));
        };
        if (given === undefined && process.stdin.isTTY) return prompt(services.deployment.config, signal, run);
        return run(given ?? (await text(addAbortSignal(signal, process.stdin))), signal, params);
      }),
    );
}
