// The messages of pgoutput, protocol version 1, which sends committed transactions whole and in commit order.
import { readInt64 } from '../../base/bytes.ts';
import { type Cells, NULL_CELL, UNCHANGED_CELL } from './cells.ts';
import type { Lsn } from './lsn.ts';
import type { Column } from './row-encoder.ts';

const code = (letter: string): number => letter.charCodeAt(0);

export const TAG = {
  begin: code('B'),
  commit: code('C'),
  relation: code('R'),
  insert: code('I'),
  update: code('U'),
  delete: code('D'),
  truncate: code('T'),
  message: code('M'),
} as const;

const NEW_ROW = code('N');
const TEXT_VALUE = code('t');
const NULL_VALUE = code('n');
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);

export interface Relation {
  readonly columns: readonly Column[];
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

export function readMessagePrefix(buffer: Buffer, at: number): string {
  return buffer.toString('utf8', at + 10, buffer.indexOf(0, at + 10));
}

export function readTruncated(buffer: Buffer, at: number): number[] {
  return Array.from({ length: buffer.readInt32BE(at + 1) }, (_, index) => buffer.readUInt32BE(at + 6 + 4 * index));
}

export function readRelation(buffer: Buffer, at: number): Relation {
  const afterText = (from: number): number => buffer.indexOf(0, from) + 1;
  let next = afterText(afterText(at + 5)) + 1; // The schema, the name, and the kind of identity.
  const count = buffer.readInt16BE(next);
  const [columns, identity]: [Column[], string[]] = [[], []];
  for (next += 2; columns.length < count; ) {
    const nameEnd = afterText(next + 1);
    const name = buffer.toString('utf8', next + 1, nameEnd - 1);
    if (buffer[next]! & 1) identity.push(name);
    columns.push({ name, typeOid: buffer.readUInt32BE(nameEnd) });
    next = nameEnd + 8;
  }
  return { columns, identity };
}

/** Reads an insert, an update or a delete, and says whether it came with the old row or the old key. */
export function readChange(buffer: Buffer, at: number, before: Cells, after: Cells): boolean {
  const kind = buffer[at + 5];
  const next = kind === NEW_ROW ? at + 5 : readRow(buffer, at + 6, before);
  if (buffer[at] === TAG.delete) return true;
  readRow(buffer, next + 1, after);
  if (kind === NEW_ROW) return false;
  if (after.hasUnchanged) fillFromOld(after, before, buffer.readInt16BE(next + 1));
  return true;
}

function readRow(buffer: Buffer, from: number, cells: Cells): number {
  const { starts, ends } = cells;
  const count = buffer.readInt16BE(from);
  let at = from + 2;
  cells.text.buffer = buffer;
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
function fillFromOld(after: Cells, before: Cells, count: number): void {
  after.hasUnchanged = false;
  for (let column = 0; column < count; column++) {
    if (after.starts[column] !== UNCHANGED_CELL) continue;
    if (before.starts[column]! < 0) after.hasUnchanged = true;
    else {
      after.starts[column] = before.starts[column]!;
      after.ends[column] = before.ends[column]!;
    }
  }
}
