import type { IndexField } from '../indexers/backends/backend.ts';

const fold = (name: string): string => name.normalize('NFC').toLowerCase();

/** Gives the number of the field with this path or column name. Letter case counts only where it tells two apart. */
export function fieldNamed(fields: readonly IndexField[], name: string): number | undefined {
  const byPath = fields.findIndex(({ path }) => path === name);
  const exact = byPath >= 0 ? byPath : fields.findIndex(({ column }) => column === name);
  if (exact >= 0) return exact;
  const alike = fields.filter(({ path, column = path }) => [path, column].map(fold).includes(fold(name)));
  return alike.length === 1 ? fields.indexOf(alike[0]!) : undefined;
}

/** Gives the name by which users know a field. */
export function shownName({ path, column }: IndexField): string {
  return column ?? path;
}
