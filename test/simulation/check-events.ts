// Each event is joined once, with the rows of its time.
import { show } from './difference.ts';
import { employerOf, tablesAt, versionsSince, viewerOf } from './recompute.ts';

/** `loaded` has the time at which each table's first snapshot ended. */
export function eventsProblem({ workload, postgres, scenario }, records, loaded) {
  const isBeforeHistory = ({ timeMs, committedAtMs }) => timeMs < committedAtMs - scenario.historyMs;

  /** A lookup with a justified mark may have any version of the row. Any other must have that of the event's time. */
  const lookupProblem = (output, lookup, table, key, taken) => {
    const { value, timeMs, headers } = output;
    const mark = headers.find(([name, text]) => name === 'evert.mark' && text.startsWith(lookup))?.[1];
    const isJustified = {
      [`${lookup}:unknown`]: timeMs < loaded[table].timeMs,
      [`${lookup}:before-history`]: isBeforeHistory(output),
    };
    if (mark && !isJustified[mark]) return `event ${value.id} has the mark ${mark} for no reason`;
    const found = show(value[lookup]);
    const wanted = show(taken(tablesAt(postgres, timeMs)[table].get(key)));
    if (found === wanted) return undefined;
    const isVersion = ({ table: other, row }) => other === table && row?.id === key && show(taken(row)) === found;
    if (mark && (!value[lookup] || postgres.wal.some(({ changes }) => changes.some(isVersion)))) return undefined;
    return `event ${value.id} has the ${lookup} ${found}, and at its time that was ${wanted}`;
  };

  /** A person or employer in `staff` may be newer than the event, but within the history it is never older. */
  const staleRowProblem = (output) => {
    const { id, viewer_id, viewer } = output.value;
    const isFresh = (table, key, row) =>
      versionsSince(postgres, output.timeMs, table, key).some((version) => version?.name === row?.name);
    const isRight = isFresh('people', viewer_id, viewer) && isFresh('companies', viewer?.company, viewer?.employer);
    return isRight || isBeforeHistory(output)
      ? undefined
      : `event ${id} has the viewer ${show(viewer)}, which is from before its time`;
  };

  const problems = workload.events.map((event) => {
    const outputs = records.filter(({ value }) => value.id === event.id);
    if (outputs.length !== 1) return `seen has event ${event.id} ${outputs.length} times`;
    const [output] = outputs;
    if (output.timeMs !== event.timeMs) return `event ${event.id} has the time ${output.timeMs}, not ${event.timeMs}`;
    if (scenario.config.joins.staff) return staleRowProblem(output);
    return (
      lookupProblem(output, 'viewer', 'people', event.viewer_id, viewerOf) ??
      lookupProblem(output, 'employer', 'companies', output.value.viewer?.company, employerOf)
    );
  });
  return problems.find(Boolean);
}
