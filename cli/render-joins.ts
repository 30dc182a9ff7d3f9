// The results of the commands for stages, as text.

import { formatCount } from '../base/format.ts';
import type { Explanation } from '../ops/explain.ts';
import type { JoinListing } from '../ops/join-control.ts';
import type { TestResult } from '../testing/test-files.ts';
import { counted, indent, table } from './render.ts';

export function tests({ tests: results }: { tests: readonly TestResult[] }): string {
  const lines = results.flatMap(({ ok, file, name, differences }) => [
    `${ok ? 'ok    ' : 'FAILED'}  ${file}: ${name}`,
    ...differences.map(indent),
  ]);
  return `${lines.join('\n')}\n${results.filter(({ ok }) => ok).length} of ${counted(results.length, 'test')} passed`;
}

const MARKS: Readonly<Record<string, string>> = {
  'before-history': "the time is older than the table's history",
  unknown: 'the log cannot know that time, as before the first copy',
  lookahead: 'there was no row at the time, and this is the first within the lookahead',
};

export function explanation({
  lookup,
  table: name,
  key,
  time,
  outcome,
  mark,
  row,
  from,
  until,
  watermark,
}: Explanation): string {
  const verdicts: Partial<Record<Explanation['outcome'], string>> = {
    found: `${JSON.stringify(row)}\nThis version ${from ? `held from ${from} until ${until ?? 'now'}` : 'is the newest'}.`,
    'no-row': from ? `no row: the first version is from ${from}.` : 'no row: the log has none with this key.',
    deleted: `no row: it was deleted at ${from}${until ? `, and came back at ${until}` : ''}.`,
    'beyond-history': 'no row: beyondHistory allows none.',
    waiting: `not known yet: the log has the changes up to ${watermark ?? 'no time at all'}, so the event waits.`,
  };
  const marked = mark ? `\nIt is marked ${mark}: ${MARKS[mark]}.` : '';
  return `${lookup} (${name} ${JSON.stringify(key)}) at ${time}: ${verdicts[outcome]}${marked}`;
}

export function versions({ joins }: { joins: readonly JoinListing[] }): string {
  const rows = joins.map(({ name, version, current, state, topic, counts, createdAt }) => {
    return [
      name,
      `${version}${current ? ' (current)' : ''}`,
      state,
      topic,
      formatCount(counts?.joined ?? 0),
      createdAt,
    ];
  });
  return table([['JOIN', 'VERSION', 'STATE', 'TOPIC', 'JOINED', 'CREATED'], ...rows]);
}
