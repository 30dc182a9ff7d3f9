// The messages of pgoutput, protocol version 1, which sends committed transactions whole and in commit order.
import { readInt64 } from '../../base/bytes.ts';
import { type Cells, NULL_CELL, UNCHANGED_CELL } from './cells.ts';
import type { Lsn } from './lsn.ts';

const code = (letter: string): number => letter.charCodeAt(0);

export const TAG = {
  begin: code('B'),
  commit: code('C'),
  relation: code('R'),
  type: code('Y'),
  insert: code('I'),
  update: code('U'),
  delete: code('D'),
  truncate: code('T'),
  message: code('M'),
} as const;

const NEW_ROW = code('N');
const OLD_ROW = code('O');
const TEXT_VALUE = code('t');
const NULL_VALUE = code('n');
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);

export interface Relation {
  readonly columns: readonly { readonly name: string; readonly typeOid: number }[];
  /** The columns that an update or a delete identifies its row by. */
  readonly identity: readonly string[];
}

// In each reader, `at` is where the message starts.

export function readBegin(buffer: Buffer, at: number): { commitLsn: Lsn; commitTimeMs: number; id: number } {
  const commitTimeMs = POSTGRES_EPOCH_MS + Math.floor(readInt64(buffer, at + 9) / 1000);
  return { commitLsn: buffer.readBigUInt64BE(at + 1), commitTimeMs, id: buffer.readUInt32BE(at + 17) };
}

export function readCommitEnd(buffer: Buffer, at: number): Lsn {
  return buffer.readBigUInt64BE(at + 10);
}

/** Of a relation message, or of a row's change. */
export function readTableOid(buffer: Buffer, at: number): number {
  return buffer.readUInt32BE(at + 1);
}

export function readMessage(buffer: Buffer, at: number): { prefix: string; content: string } {
  const prefixEnd = buffer.indexOf(0, at + 10);
  const content = buffer.toString('latin1', prefixEnd + 5, prefixEnd + 5 + buffer.readInt32BE(prefixEnd + 1));
  return { prefix: buffer.toString('utf8', at + 10, prefixEnd), content };
}

/** A domain goes by the name of its base type. The schema is empty for pg_catalog. */
export function readType(buffer: Buffer, at: number): { oid: number; schema: string; name: string } {
  const schemaEnd = buffer.indexOf(0, at + 5);
  return {
    oid: buffer.readUInt32BE(at + 1),
    schema: buffer.toString('utf8', at + 5, schemaEnd),
    name: buffer.toString('utf8', schemaEnd + 1, buffer.indexOf(0, schemaEnd + 1)),
  };
}

export function readTruncated(buffer: Buffer, at: number): number[] {
  return Array.from({ length: buffer.readInt32BE(at + 1) }, (_, index) => buffer.readUInt32BE(at + 6 + 4 * index));
}

export function readRelation(buffer: Buffer, at: number): Relation {
  const afterText = (from: number): number => buffer.indexOf(0, from) + 1;
  let next = afterText(afterText(at + 5)) + 1; // The schema, the name, and the kind of identity.
  const count = buffer.readInt16BE(next);
  const [columns, identity]: [Relation['columns'][number][], string[]] = [[], []];
  for (next += 2; columns.length < count; ) {
    const nameEnd = afterText(next + 1);
    const name = buffer.toString('utf8', next + 1, nameEnd - 1);
    if (buffer[next]! & 1) identity.push(name);
    columns.push({ name, typeOid: buffer.readUInt32BE(nameEnd) });
    next = nameEnd + 8;
  }
  return { columns, identity };
}

/** Reads an insert, an update or a delete, and says how much of the old row came with it. */
export function readChange(buffer: Buffer, at: number, before: Cells, after: Cells): 'nothing' | 'key' | 'row' {
  const kind = buffer[at + 5];
  const next = kind === NEW_ROW ? at + 5 : readRow(buffer, at + 6, before);
  if (buffer[at] !== TAG.delete) readRow(buffer, next + 1, after);
  if (kind === NEW_ROW) return 'nothing';
  if (buffer[at] === TAG.update && after.hasUnchanged) fillFromOld(after, before);
  return kind === OLD_ROW ? 'row' : 'key';
}

function readRow(buffer: Buffer, from: number, cells: Cells): number {
  const { starts, ends } = cells;
  const count = buffer.readInt16BE(from);
  let at = from + 2;
  cells.text.buffer = buffer;
  cells.count = count;
  cells.hasUnchanged = false;
  for (let column = 0; column < count; column++) {
    const kind = buffer[at++];
    if (kind === TEXT_VALUE) {
      starts[column] = at + 4;
      at += 4 + buffer.readInt32BE(at);
      ends[column] = at;
    } else if (kind === NULL_VALUE) starts[column] = NULL_CELL;
    else {
      starts[column] = UNCHANGED_CELL;
      cells.hasUnchanged = true;
    }
  }
  return at;
}

/** An old key has nulls in place of the other columns, and a value that was left out is never null. */
function fillFromOld(after: Cells, before: Cells): void {
  after.hasUnchanged = false;
  for (let column = 0; column < after.count; column++) {
    if (after.starts[column] !== UNCHANGED_CELL) continue;
    if (before.starts[column]! < 0) after.hasUnchanged = true;
    else {
      after.starts[column] = before.starts[column]!;
      after.ends[column] = before.ends[column]!;
    }
  }
}
