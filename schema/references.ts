// A schema in a registry may use named types that other subjects define. This makes one schema of them all.
import { EvertError, messageOf } from '../base/errors.ts';
import { isMapping } from '../base/mapping.ts';

/** A schema as a Confluent-compatible registry gives it. */
export interface Referring {
  readonly schema: string;
  readonly schemaType?: string;
  readonly references?: readonly { readonly subject: string; readonly version: number }[];
}

type FindEntry = (subject: string, version: number) => Promise<Referring | undefined>;
type Definition = Record<string, unknown>;

const REFERENCES_MAX = 200;

function unusable(problem: string, fix: string): EvertError {
  return new EvertError('BAD_SCHEMA', `the schema is not usable: ${problem}`, fix);
}

function jsonOf({ schema }: Referring): unknown {
  try {
    return JSON.parse(schema);
  } catch (error) {
    throw unusable(messageOf(error), 'Correct the schema.');
  }
}

function qualified(name: string, namespace: unknown): string {
  return name.includes('.') || !namespace ? name : `${namespace}.${name}`;
}

/** Rebuilds a type with `visit` applied to the types directly within it. A named type gets its full name. */
function mapChildren(json: unknown, namespace: string, visit: (child: unknown, within: string) => unknown): unknown {
  if (Array.isArray(json)) return json.map((branch) => visit(branch, namespace));
  if (!isMapping(json)) return json;
  if (json.type === 'array') return { ...json, items: visit(json.items, namespace) };
  if (json.type === 'map') return { ...json, values: visit(json.values, namespace) };
  const name = definedName(json, namespace);
  if (name === undefined) return json;
  const within = name.split('.').slice(0, -1).join('.');
  const fields = Array.isArray(json.fields)
    ? json.fields.map((field) => ({ ...field, type: visit(field?.type, within) }))
    : undefined;
  return { ...json, name, namespace: within, fields };
}

function definedName(json: unknown, namespace: string): string | undefined {
  if (!isMapping(json) || typeof json.name !== 'string') return undefined;
  const isNamed = json.type === 'record' || json.type === 'enum' || json.type === 'fixed';
  return isNamed ? qualified(json.name, json.namespace ?? namespace) : undefined;
}

/** Defines each named type where it is first used, and only names it after that. */
function inline(root: unknown, others: readonly unknown[]): unknown {
  const definitions = new Map<string, Definition>();
  const collect = (json: unknown, namespace: string): unknown => {
    const whole = mapChildren(json, namespace, collect);
    const name = definedName(json, namespace);
    if (name !== undefined && !definitions.has(name)) definitions.set(name, whole as Definition);
    return whole;
  };
  for (const other of others) collect(other, '');

  const defined = new Set<string>();
  const expand = (json: unknown, namespace: string): unknown => {
    if (typeof json === 'string') {
      const definition = definitions.get(qualified(json, namespace)) ?? definitions.get(json);
      return definition ? expand(definition, '') : json;
    }
    const name = definedName(json, namespace);
    if (name !== undefined && defined.has(name)) return name;
    if (name !== undefined) defined.add(name);
    return mapChildren(json, namespace, expand);
  };
  return expand(root, '');
}

/** Gives the text of a schema that stands alone. It is the entry's own text if that refers to nothing. */
export async function withReferences(entry: Referring, find: FindEntry): Promise<string> {
  const { schemaType = 'AVRO' } = entry;
  if (schemaType !== 'AVRO') throw unusable(`its type is ${schemaType}`, 'Write the topic in Avro or in plain JSON.');
  const found = new Map<string, unknown>();
  const wanted = [...(entry.references ?? [])];
  for (const { subject, version } of wanted) {
    const what = `version ${version} of ${subject}`;
    if (found.has(what)) continue;
    if (found.size >= REFERENCES_MAX) throw unusable(`it has more than ${REFERENCES_MAX} references`, 'Use fewer.');
    const other = await find(subject, version);
    if (!other) throw unusable(`it refers to ${what}, which the registry does not have`, 'Register that schema.');
    found.set(what, jsonOf(other));
    wanted.push(...(other.references ?? []));
  }
  return found.size === 0 ? entry.schema : JSON.stringify(inline(jsonOf(entry), [...found.values()]));
}
