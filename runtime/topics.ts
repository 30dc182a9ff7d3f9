// The names of a join's own topics and of its workers.
import { digest } from '../base/digest.ts';
import type { Names } from '../coordination/names.ts';
import { type PartName, versionedName } from '../coordination/progress.ts';

export function deadLetterTopic(names: Names, join: PartName): string {
  return names.internal('dead-letters', versionedName(join));
}

/** Dead letters that have been sent through again. */
export function retryTopic(names: Names, join: PartName): string {
  return names.internal('retries', versionedName(join));
}

export function groupName(names: Names, join: PartName): string {
  return names.internal('join', versionedName(join));
}

/** The same after a restart, so the worker fences its own last run, and gets its tasks back at once. */
export function memberName(names: Names, join: PartName, owner: string, seat: number): string {
  return `${groupName(names, join)}.w${digest(owner, 8)}-${seat}`;
}

/** What the tasks of a join of tables tell one another. */
export function mailTopic(names: Names, join: PartName): string {
  return names.internal('mail', versionedName(join));
}

/** The changelog of the tasks' state. */
export function stateTopic(names: Names, join: PartName): string {
  return names.internal('state', versionedName(join));
}
