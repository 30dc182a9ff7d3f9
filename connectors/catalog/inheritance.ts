// A query of a table also reads the children that inherit from it. Its key is not unique across them, so one topic
// cannot hold them all, and the config must say that it wants only the table's own rows.
import { EvertError } from '../../base/errors.ts';
import type { CaptureCut } from '../capture-cut.ts';
import type { Published } from './source-table.ts';

const NAMED_MAX = 3;

/** Gives undefined unless the table has children that the config does not know to be left out. */
export function inheritanceProblem({ config, sqlName, children }: Published): EvertError | undefined {
  if (children.length === 0) return undefined;
  const more = children.length > NAMED_MAX ? ` and ${children.length - NAMED_MAX} more` : '';
  const named = `${children.slice(0, NAMED_MAX).join(', ')}${more}`;
  return new EvertError(
    'TABLE_UNSUPPORTED',
    `${config.place}: ${sqlName} has children by INHERITS, whose rows are not captured with it: ${named}`,
    `Capture each child as a table of its own, and write "from: ONLY ${sqlName}" for the parent's own rows; or make it a partitioned table.`,
  );
}

/** A parent that is captured already goes on with a warning. Any other is a problem. */
export function checkInheritance(
  tables: readonly Published[],
  cut: CaptureCut | undefined,
): { problems: EvertError[]; warnings: string[] } {
  const problems: EvertError[] = [];
  const warnings: string[] = [];
  for (const table of tables) {
    const { config } = table;
    const problem = inheritanceProblem(table);
    if (!problem) continue;
    // A cut does not list the outboxes.
    const isCaptured = config.kind === 'table' ? cut?.tables[config.topic] : cut?.publication;
    if (isCaptured) warnings.push(warningOf(problem));
    else problems.push(problem);
  }
  return { problems, warnings };
}

export function warningOf({ message, fix }: EvertError): string {
  return `${message}. ${fix}`;
}
