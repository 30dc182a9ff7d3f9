// Evert passes an event's strings on as bytes, but other readers give up on a whole file at one that is not UTF-8.
import { isUtf8 } from 'node:buffer';
import type { Span } from '../base/bytes.ts';
import { RecordLayout } from '../schema/layout.ts';
import type { AvroType } from '../schema/types.ts';

/** Steps over a well-formed value, and says whether all of its strings are UTF-8. */
export type TextCheck = (rest: Span) => boolean;

const checkString: TextCheck = (rest) => {
  const length = rest.takeVarint();
  const { buffer, start } = rest;
  rest.start += length;
  for (let at = start; at < rest.start; at++) if (buffer[at]! >= 0x80) return isUtf8(buffer.subarray(at, rest.start));
  return true;
};

function checkAll(checks: readonly TextCheck[]): TextCheck {
  return (rest) => checks.every((check) => check(rest));
}

function checkBlocks(checkItem: TextCheck): TextCheck {
  return (rest) => {
    for (let count = rest.takeVarint(); count !== 0; count = rest.takeVarint()) {
      if (count < 0) rest.takeVarint(); // A negative count is followed by the block's size.
      for (let left = Math.abs(count); left > 0; left--) if (!checkItem(rest)) return false;
    }
    return true;
  };
}

export function textCheck(type: AvroType): TextCheck {
  switch (type.type) {
    case 'string':
      return checkString;
    case 'record':
      return checkAll(type.fields.map((field) => textCheck(field.type)));
    case 'array':
      return checkBlocks(textCheck(type.items));
    case 'map':
      return checkBlocks(checkAll([checkString, textCheck(type.values)]));
    case 'union': {
      const checks = type.branches.map(textCheck);
      return (rest) => checks[rest.takeVarint()]!(rest);
    }
    default: {
      const measure = measurer(type);
      return (rest) => {
        rest.start += measure(rest);
        return true;
      };
    }
  }
}

/** Makes the function that gives the size of the well-formed value at a span's start. */
export function measurer(type: AvroType): (rest: Span) => number {
  const layout = new RecordLayout({ type: 'record', name: 'Only', fields: [{ name: 'value', type }] });
  const slice = layout.slicer({ names: ['value'], type });
  return (rest) => slice(rest)!.length;
}
