// What the names in a join's SQL mean. Each comes out as a path in the joined record, spelled as the schemas spell it.

import { matchName, suggest } from '../base/nearest.ts';
import type { JoinConfig, LookupConfig } from '../config/config.ts';
import type { InputSchemas } from '../runtime/plan.ts';
import { type Field, findField, matchField, type RecordType } from '../schema/types.ts';
import { findPath } from '../sql/paths.ts';
import { badSql } from '../sql/tree.ts';

const namesOf = ({ fields }: RecordType): string[] => fields.map(({ name }) => name);
const hasField = (record: RecordType, name: string): boolean => matchField(record, name) !== undefined;

export class Scope {
  /** The columns that each lookup takes from its rows. For a SQL statement, they grow as its names are resolved. */
  private readonly taken = new Map<LookupConfig, Set<string>>();
  private readonly takesAll = new Set<LookupConfig>();

  constructor(
    private readonly join: JoinConfig,
    private readonly inputs: InputSchemas,
  ) {
    const used = namesOf(inputs.event.type);
    for (const lookup of join.lookups) {
      const { name, place, fields = [] } = lookup;
      if (matchName(name, used) !== undefined)
        throw place.error(`the output already has a field "${name}"`, 'Give the lookup another name.');
      used.push(name);
      if (fields.includes('*')) this.takesAll.add(lookup);
      const columns = fields.flatMap((field, index) =>
        field === '*' ? [] : place.at('fields', index).check(() => this.column(lookup, [field])[0]!),
      );
      this.taken.set(lookup, new Set(columns));
    }
  }

  lookupNamed(name: string, among = this.join.lookups): LookupConfig | undefined {
    const found = matchName(
      name,
      among.map((lookup) => lookup.name),
    );
    return among.find((lookup) => lookup.name === found);
  }

  isStream(name: string): boolean {
    return matchName(name, [this.join.inputAlias]) !== undefined;
  }

  /** `visible` are the lookups whose results may be named. */
  resolve = (path: readonly string[], visible = this.join.lookups): string[] => {
    const { event } = this.inputs;
    const [first = '', ...rest] = path;
    const inEvent = (names: readonly string[]): string[] => [
      ...findPath(event.type, names, this.join.input.name).names,
    ];
    const lookup = this.lookupNamed(first, visible);
    if (lookup) return [lookup.name, ...this.take(lookup, rest)];
    const isEventField = hasField(event.type, first);
    if (rest.length > 0 && this.isStream(first) && (this.join.isStatement || !isEventField)) return inEvent(rest);
    if (this.lookupNamed(first))
      throw badSql(`lookup ${first} has not been made at this point`, 'Put it before the one that uses it.');
    const owners = this.join.isStatement
      ? visible.filter((one) => hasField(this.inputs.shapeOf(one).schema.type, first))
      : [];
    if (owners.length + Number(isEventField) > 1)
      throw badSql(`"${first}" could mean several fields`, `Write ${owners[0]!.name}.${first}, or another alias.`);
    if (owners[0]) return [owners[0].name, ...this.take(owners[0], path)];
    if (isEventField) return inEvent(path);
    const valid = [
      ...namesOf(event.type),
      ...visible.flatMap((one) => this.rowFields(one).map(({ name }) => `${one.name}.${name}`)),
    ];
    throw badSql(`${this.join.input.name} has no field "${first}"`, suggest(path.join('.'), valid));
  };

  rowFields(lookup: LookupConfig): readonly Field[] {
    const { fields } = this.inputs.shapeOf(lookup).schema.type;
    if (this.takesAll.has(lookup)) return fields;
    return [...this.taken.get(lookup)!].map((name) => fields.find((field) => field.name === name)!);
  }

  /** Whether the lookup takes whatever columns its table has. */
  isOpenEnded(lookup: LookupConfig): boolean {
    return this.takesAll.has(lookup);
  }

  /** The columns that the join cannot do without. */
  neededFields(lookup: LookupConfig): Field[] {
    return this.rowFields(lookup).filter(({ name }) => this.taken.get(lookup)!.has(name));
  }

  private column(lookup: LookupConfig, path: readonly string[]): readonly string[] {
    return findField(this.inputs.shapeOf(lookup).schema.type, path.join('.'), lookup.table.name).names;
  }

  private take(lookup: LookupConfig, path: readonly string[]): readonly string[] {
    if (path.length === 0) {
      if (this.join.isStatement) this.takesAll.add(lookup);
      return [];
    }
    if (lookup.many)
      throw badSql(
        `${lookup.name} is an array, so it has no one ${path[0]}`,
        'Select it whole, or join its rows first in a join of their own.',
      );
    const { names } = findPath(this.inputs.shapeOf(lookup).schema.type, path, lookup.table.name);
    const taken = this.taken.get(lookup)!;
    if (!this.join.isStatement && !this.takesAll.has(lookup) && !taken.has(names[0]!)) {
      throw badSql(`lookup ${lookup.name} does not take ${names[0]}`, 'Add it to its fields.');
    }
    taken.add(names[0]!);
    return names;
  }
}
