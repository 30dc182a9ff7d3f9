// The config's JSON Schema, for editors. It gives each key its usual spelling, where Evert takes any letter case.
import { z } from 'zod';
import { written } from '../config/values.ts';

type Json = z.core.JSONSchema.BaseSchema;

const SCALAR: Json = { anyOf: [{ type: 'string' }, { type: 'number' }, { type: 'boolean' }] };
const VARIABLE: Json = { type: 'string', pattern: '\\$\\{\\w+\\}' };
/** YAML's value for a key with nothing after it, which counts as left out. */
const NOTHING: Json = { type: 'null' };

const mayBeLeftOut = (value: z.ZodType): boolean => value.safeParse(undefined).success;

function ofSection({ shape }: z.ZodObject): Json {
  const keys = Object.entries<z.ZodType>(shape);
  const properties = keys.map(([key, value]) => [key, mayBeLeftOut(value) ? or(of(value), NOTHING) : of(value)]);
  const required = keys.flatMap(([key, value]) => (mayBeLeftOut(value) ? [] : key));
  const object: Json = { type: 'object', properties: Object.fromEntries(properties), additionalProperties: false };
  return required.length > 0 ? { ...object, required } : or(object, NOTHING);
}

function or({ description, default: usual, ...first }: Json, second: Json): Json {
  return { description, default: usual, anyOf: [first, second].flatMap((one) => (one.anyOf ?? [one]) as Json[]) };
}

function of(value: z.core.$ZodType): Json {
  const { form, description, choices } = written.get(value) ?? {};
  if (form === 'scalar') return { ...(choices ? or(choices, VARIABLE) : SCALAR), description };
  if (value instanceof z.ZodOptional) return of(value.unwrap());
  if (value instanceof z.ZodDefault || value instanceof z.ZodPrefault)
    return { ...of(value.unwrap()), default: value.def.defaultValue };
  if (value instanceof z.ZodUnion) return { anyOf: value.options.map(of) };
  if (value instanceof z.ZodArray) return { type: 'array', items: of(value.element) };
  if (value instanceof z.ZodRecord) return { type: 'object', additionalProperties: of(value.valueType) };
  if (value instanceof z.ZodString) return { type: 'string' };
  if (!(value instanceof z.ZodPipe)) return {};
  if (!(value.in instanceof z.ZodTransform)) return of(value.in);
  if (form === 'section') return ofSection(value.out as z.ZodObject);
  if (form === 'named') return { ...of(value.out), description };
  // Whatever else rewrites a value before it is checked does so to allow a short form.
  return or(of(value.out), form === 'list' ? { type: 'string' } : SCALAR);
}

export function jsonSchemaOf(file: z.ZodType): Json {
  return { $schema: 'http://json-schema.org/draft-07/schema#', title: 'evert.yaml', ...of(file) };
}
