// Converts the values that avsc decodes to plain JSON.
import { Decimal } from './decimal.ts';
import { formatDate, formatTimestamp, isDate, timestampFormatOf } from './instants.ts';
import type { AvroType } from './types.ts';

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [field: string]: Json };

/** Gives the key under which avsc wraps a union's value. */
export function branchName(branch: AvroType): string {
  return 'name' in branch ? branch.name : branch.type;
}

/** Gives the shortest number that is the same 32-bit float, so that 0.1 does not come out as 0.10000000149. */
function shortestFloat(value: number): number {
  for (let precision = 1; ; precision++) {
    const short = Number(value.toPrecision(precision));
    if (Math.fround(short) === value) return short;
  }
}

/** Makes the function that turns avsc's values of a type into plain JSON, with no digit lost. */
// biome-ignore lint/suspicious/noExplicitAny: the type of avsc's value follows from the Avro type
export function jsonWriter(type: AvroType): (value: any) => Json {
  switch (type.type) {
    case 'long': {
      const clock = timestampFormatOf(type);
      return clock ? (ticks) => formatTimestamp(ticks, clock) : String;
    }
    case 'int':
      return isDate(type) ? formatDate : (value) => value;
    case 'float':
      return (value) => (Number.isFinite(value) ? shortestFloat(value) : String(value));
    case 'double':
      return (value) => (Number.isFinite(value) ? value : String(value));
    case 'bytes':
    case 'fixed':
      if (type.logicalType === 'decimal') return (bytes) => String(Decimal.ofAvro(bytes.toString('hex'), type.scale));
      return (bytes) => bytes.toString('base64');
    case 'array': {
      const item = jsonWriter(type.items);
      return (items) => items.map((value: unknown) => item(value));
    }
    case 'map': {
      const entry = jsonWriter(type.values);
      return (map) => Object.fromEntries(Object.entries(map).map(([key, value]) => [key, entry(value)]));
    }
    case 'union': {
      const branches = type.branches.map((branch) => ({ name: branchName(branch), write: jsonWriter(branch) }));
      return (wrapped) => {
        if (wrapped === null) return null;
        const { name, write } = branches.find((branch) => Object.hasOwn(wrapped, branch.name))!;
        return write(wrapped[name]);
      };
    }
    case 'record': {
      const fields = type.fields.map(({ name, type }) => ({ name, write: jsonWriter(type) }));
      return (record) => Object.fromEntries(fields.map(({ name, write }) => [name, write(record[name])]));
    }
    default:
      return (value) => value;
  }
}
