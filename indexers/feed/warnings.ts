// What `check` says of an index whose config it accepts.

import { isDeepStrictEqual } from 'node:util';
import type { IndexConfig } from '../../config/config.ts';
import { replaceAdvice } from '../../config/migration-advice.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { PLAIN_TEXT, postgresTypeOf, typeChange } from '../../schema/type-changes.ts';
import type { AvroType, RecordType } from '../../schema/types.ts';
import { compile } from '../../sql/compile.ts';
import { lostLiteral } from '../../sql/lost-literal.ts';
import { findPath } from '../../sql/paths.ts';
import { typeOfAvro } from '../../sql/types/catalog.ts';
import { type SqlWarning, warningsForUse } from '../../sql/warnings.ts';
import type { IndexField } from '../backends/backend.ts';
import { isFilterable, isJson, isSearched } from '../backends/field-values.ts';
import { dataTypeOf, hasKey, labelsOf } from '../backends/typed-values.ts';
import { type Definition, isNumeric, sourcePathOf } from './definition.ts';
import { type FoundValues, findValues } from './field-paths.ts';

/** A double holds every decimal of this many digits. */
const DOUBLE_DIGITS = 15;

interface Live {
  readonly number: number;
  readonly definition: Definition;
}

/** Whether both come from one config. What they record of the source's types may differ. */
export function isSameConfig(a: Definition, b: Definition): boolean {
  const configured = ({ fields, whereTypes: _, ...rest }: Definition): object => ({
    ...rest,
    fields: fields.map(({ postgres: _postgres, column: _column, isChecked: _isChecked, ...field }) => field),
  });
  return isDeepStrictEqual(configured(a), configured(b));
}

function fitsDouble(type: AvroType): boolean {
  const { precision = Infinity, scale = 0 } = type.postgres ?? type;
  return precision <= DOUBLE_DIGITS && Math.abs(scale) < 300;
}

function fieldWarning(field: IndexField, { type, jsonKeys }: FoundValues, isCustom: boolean): string | undefined {
  const { path } = field;
  if (field.type === 'number' && isNumeric(type) && !fitsDouble(type))
    return `${path} is a numeric that can have more digits than the ${DOUBLE_DIGITS} that a number keeps: index it as decimal to keep them all`;
  if (isCustom && (hasKey(field) || labelsOf(field)))
    return `a custom back end is given ${path} as text, and must itself compare it as ${typeNameOf(field)}`;
  if (!isFilterable(field) || type.type !== 'string' || jsonKeys.length > 0 || !isText(field)) return undefined;
  const { name, order } = typeOfAvro(type)!;
  return order ? undefined : `${path} is filtered and sorted by its text, since Evert knows no order of ${name}`;
}

const typeNameOf = (field: IndexField): string => dataTypeOf(field)?.name ?? 'text';
const isText = ({ type }: IndexField): boolean => type === 'keyword' || type === 'text';

/** There is one line for all fields with the same warning, because most databases give every column one collation. */
function collationWarnings(fields: readonly IndexField[], sources: readonly FoundValues[]): string[] {
  const paths = new Map<string, string[]>();
  for (const [number, field] of fields.entries()) {
    const dataType = isText(field) && isFilterable(field) ? typeOfAvro(sources[number]!.type) : undefined;
    if (!dataType) continue;
    for (const { message } of warningsForUse({ type: dataType.sql, dataType }, 'order', 'a sort or a range'))
      paths.set(message, [...(paths.get(message) ?? []), field.path]);
  }
  return Array.from(paths, ([message, all]) => `on ${all.join(', ')}, ${message}`);
}

/** Says what a generation gets wrong in one field, because it was defined without the field's present type. */
function flawOf(held: IndexField, wanted: IndexField, source: FoundValues): string | undefined {
  const { path, type, postgres } = wanted;
  if (isText(wanted) && held.postgres?.name !== postgres?.name) {
    if (isSearched(wanted) && isJson(postgres)) return `misses the words after an escape in ${path}`;
    if ([held, wanted].some((field) => hasKey(field) || labelsOf(field)))
      return `compares ${path} as ${typeNameOf(held)} and not as ${typeNameOf(wanted)}`;
  }
  if (held.isChecked || !wanted.isChecked) return undefined;
  if (source.mayBeArrayText) return `misreads any ${path} that has several dimensions or other bounds`;
  const isFromText = type === 'number' && source.type.type === 'string' && !isNumeric(source.type);
  return isFromText ? `holds any ${path} that is not a number as null` : undefined;
}

export function indexWarnings(
  index: IndexConfig,
  record: RecordType,
  definition: Definition,
  { live, isCustom }: { readonly live: Live | undefined; readonly isCustom: boolean },
): string[] {
  const { fields, where, whereTypes } = definition;
  const sources = fields.map((field) => findValues(record, sourcePathOf(field), ''));
  const ofWhere: SqlWarning[] = [];
  if (where) compile(where, new RecordLayout(record), (warning) => void ofWhere.push(warning));
  const lines = [
    ...ofWhere.flatMap(({ kind, message }) => (kind === 'rebuild' ? [] : `${index.place.at('where')}: ${message}`)),
    ...fields.flatMap((field, number) => {
      const warning = fieldWarning(field, sources[number]!, isCustom);
      return warning ? `${index.place.at('fields', index.fields[number]!.path)}: ${warning}` : [];
    }),
    ...collationWarnings(fields, sources).map((warning) => `${index.place.at('fields')}: ${warning}`),
  ];
  if (!live || !isSameConfig(live.definition, definition)) return [...new Set(lines)];
  const flaws = fields.flatMap(
    (field, number) => flawOf(live.definition.fields[number]!, field, sources[number]!) ?? [],
  );
  const lacksTypes = Object.keys(whereTypes ?? {}).some((path) => !live.definition.whereTypes?.[path]);
  if (lacksTypes && ofWhere.some(({ kind }) => kind === 'rebuild')) flaws.push('computes its where on text');
  const recorded = live.definition.whereTypes ?? {};
  for (const [path, was] of Object.entries(recorded)) {
    const change = typeChange(was, postgresTypeOf(findPath(record, path, '').field.type, PLAIN_TEXT));
    if (change && change.kind !== 'size')
      flaws.push(`may hold the wrong rows, since ${path} in its where ${change.text}`);
  }
  const lost = where && lostLiteral([where], record, recorded);
  if (lost) flaws.push(`cannot go on until its where is corrected, since ${lost}`);
  const fix = replaceAdvice(index.name, live.number);
  if (flaws.length > 0) lines.push(`generation ${live.number} ${flaws.join('; ')}. It should be rebuilt: ${fix}`);
  return [...new Set(lines)];
}
