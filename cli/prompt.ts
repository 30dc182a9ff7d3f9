// The prompt of `evert query`.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { EvertError, explain } from '../base/errors.ts';
import type { Config } from '../config/config.ts';
import { table } from './render.ts';
import { print } from './session.ts';

const HISTORY_FORMAT = 1;
const HISTORY_LINES_MAX = 1000;
const HELP = 'End a query with ";". \\d lists the indexes and their fields, and \\q quits.';
const INTERRUPTED = new EvertError('INTERRUPTED', 'the query is stopped', 'Narrow it.');
/** Matches quoted texts, quoted names and comments. One that is not closed extends to the end. */
const NOT_CODE = /'[^']*'?|"[^"]*"?|--.*|\/\*[\s\S]*?(?:\*\/|$)/g;

function endsStatement(sql: string): boolean {
  return /;\s*$/.test(sql.replace(NOT_CODE, (part) => (/^['"]/.test(part) ? '_' : ' ')));
}

const quoted = (name: string): string => (/^[a-z_][\w.]*$/i.test(name) ? name : `"${name}"`);

function describeIndexes({ indexes }: Config): string {
  const rows = indexes
    .usable()
    .flatMap(({ name, fields }) => fields.map(({ path, type }, at) => [at === 0 ? quoted(name) : '', path, type]));
  return table([['INDEX', 'FIELD', 'TYPE'], ...rows]);
}

function completer({ indexes }: Config): (line: string) => [string[], string] {
  const names = new Set(
    indexes.usable().flatMap(({ name, fields }) => [quoted(name), ...fields.map(({ path }) => path)]),
  );
  return (line) => {
    const word = line.split(/[^\w."-]/).at(-1)!;
    return [[...names].filter((name) => name.startsWith(word)), word];
  };
}

export async function prompt(
  config: Config,
  signal: AbortSignal,
  run: (sql: string, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const historyPath = join(config.dataDirectory, 'state', `query-history-${HISTORY_FORMAT}.txt`);
  const stored = existsSync(historyPath) ? readFileSync(historyPath, 'utf8').split('\n').filter(Boolean) : [];
  const lines = createInterface({
    input: process.stdin,
    output: process.stderr,
    history: stored.reverse(),
    historySize: HISTORY_LINES_MAX,
    completer: completer(config),
    signal,
  });
  let sql = '';
  let running: AbortController | undefined;
  let isOpen = true;
  const showPrompt = (): void => {
    lines.setPrompt(sql === '' ? 'evert> ' : '    -> ');
    if (isOpen) lines.prompt();
  };
  mkdirSync(dirname(historyPath), { recursive: true });
  lines.on('history', (history) => writeFileSync(historyPath, history.toReversed().join('\n'), { mode: 0o600 }));
  lines.on('close', () => {
    isOpen = false;
  });
  lines.on('SIGINT', () => {
    if (running) return running.abort(INTERRUPTED);
    sql = '';
    lines.write(null, { ctrl: true, name: 'e' });
    lines.write(null, { ctrl: true, name: 'u' });
    showPrompt();
  });
  console.error(HELP);
  showPrompt();
  for await (const line of lines) {
    const command = sql === '' ? line.trim().replace(/;$/, '').toLowerCase() : undefined;
    if (command === '\\q' || command === 'exit' || command === 'quit') break;
    if (command?.startsWith('\\d')) await print(describeIndexes(config));
    else if (command?.startsWith('\\') || command === 'help') console.error(HELP);
    else if (command !== '') sql += `${line}\n`;
    if (endsStatement(sql)) {
      running = new AbortController();
      await run(sql, running.signal).catch((error: unknown) => console.error(explain(running!.signal.reason ?? error)));
      sql = '';
      running = undefined;
    }
    showPrompt();
  }
  lines.close();
}
