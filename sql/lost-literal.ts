// A literal that is not valid for a column's type is compared with the column's text. That must not begin to happen
// under a running part, as it would when the label of an enum is renamed.
import { EvertError } from '../base/errors.ts';
import { RecordLayout } from '../schema/layout.ts';
import { type ColumnTypes, withColumnTypes } from '../schema/type-changes.ts';
import type { RecordType } from '../schema/types.ts';
import { compile } from './compile.ts';
import { type Expression, fieldsIn, NULL } from './tree.ts';

function quotedText(node: Expression): string | null {
  return node.kind === 'literal' && node.type === 'unknown' ? node.text : null;
}

/** Counts the calls that are computed on text. It gives NaN for an expression that does not compile. */
function callsOnText(expression: Expression, record: RecordType): number {
  let count = 0;
  try {
    compile(expression, new RecordLayout(record), ({ kind }) => {
      if (kind === 'on-text') count++;
    });
  } catch (error) {
    if (error instanceof EvertError) return Number.NaN;
    throw error;
  }
  return count;
}

function lostIn(node: Expression, before: RecordType, present: RecordType): string[] {
  if (node.kind === 'cast') return lostIn(node.operand, before, present);
  if (node.kind !== 'call') return [];
  // NULL is valid for every type, so a literal is to blame if the call is on text only with it.
  const keeping = (kept?: Expression): Expression => ({
    ...node,
    args: node.args.map((arg) => (arg === kept || quotedText(arg) === null ? arg : NULL)),
  });
  const isInvalid = (literal: Expression, record: RecordType): boolean =>
    callsOnText(keeping(literal), record) > callsOnText(keeping(), record);
  return node.args.flatMap((arg) => {
    const text = quotedText(arg);
    if (text === null) return lostIn(arg, before, present);
    if (!isInvalid(arg, present) || isInvalid(arg, before)) return [];
    const columns = new Set(fieldsIn(node).map((path) => path.join('.')));
    return `'${text}' is no longer a valid value of ${[...columns].join(', ')}`;
  });
}

/** Describes the first literal that was valid for the `recorded` types, and is not for those of the record. */
export function lostLiteral(
  expressions: readonly Expression[],
  record: RecordType,
  recorded: ColumnTypes = {},
): string | undefined {
  const before = withColumnTypes(record, recorded, (was, is) => was ?? is);
  return expressions.flatMap((expression) => lostIn(expression, before, record))[0];
}
