import { assertFormat, EvertError } from '../../base/errors.ts';
import type { IndexField } from './backend.ts';
import { hasKey } from './typed-values.ts';

export const NEWEST_FORMAT = 2;

/** The first release would misread keys, and paths into JSON, so a generation with either has a format that it refuses. */
export function formatOf(fields: readonly IndexField[]): number {
  return fields.some((field) => hasKey(field) || field.isInner) ? NEWEST_FORMAT : 1;
}

/** An owner of the first release builds any generation in its own format, whoever asked for the rebuild. */
export function assertFormatFits(what: string, found: unknown, fields: readonly IndexField[]): void {
  const wanted = formatOf(fields);
  if (found === 1 && wanted > 1)
    throw new EvertError(
      'BACKEND_REFUSED',
      `${what} was built by an earlier release, which does not know the types of its fields`,
      'Upgrade every process, and rebuild the index.',
    );
  assertFormat(what, found, wanted);
}
