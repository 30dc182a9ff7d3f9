// The sound bytes come from a real Postgres, and are then damaged.
import { buffer } from 'node:stream/consumers';
import copyStreams from 'pg-copy-streams';
import { expect, onTestFinished, test } from 'vitest';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { Cells, UNCHANGED_CELL } from '../../connectors/protocol/cells.ts';
import { CopyParser } from '../../connectors/protocol/copy-text.ts';
import * as pgoutput from '../../connectors/protocol/pgoutput.ts';
import { createScratchDatabase } from '../../dev/scratch-database.ts';
import { range, seeded } from '../support/basics.ts';
import { BIG } from '../support/capture.ts';
import { damage, unlessRefused, withoutHanging } from '../support/damage.ts';
import { postgresUrl } from '../support/servers.ts';

async function newClient() {
  const { client, drop } = await createScratchDatabase(await postgresUrl());
  onTestFinished(drop);
  return client;
}

const textsOf = (cells, count) =>
  range(count).map((column) => {
    const start = cells.starts[column];
    if (start < 0) return start === UNCHANGED_CELL ? undefined : null;
    return cells.text.buffer.toString('latin1', start, cells.ends[column]);
  });

function readChange(bytes, at) {
  const before = new Cells();
  const after = new Cells();
  const oid = pgoutput.readTableOid(bytes, at);
  const old = pgoutput.readChange(bytes, at, before, after);
  return { oid, old, before: textsOf(before, before.count), after: textsOf(after, after.count) };
}

const READERS = {
  B: pgoutput.readBegin,
  C: pgoutput.readCommitEnd,
  R: pgoutput.readRelation,
  Y: pgoutput.readType,
  T: pgoutput.readTruncated,
  M: pgoutput.readMessage,
  I: readChange,
  U: readChange,
  D: readChange,
};
const tagOf = (message) => message.toString('latin1', 0, 1);

/** Reads a message as it lies in the connector's buffer: after its length, and before whatever came next. */
function readMessage(message, next = Buffer.alloc(0)) {
  const run = new ByteWriter().int32(message.length).span(Span.of(message)).span(Span.of(next)).view();
  return unlessRefused('DATABASE_UNREACHABLE', () => READERS[tagOf(message)](run, 4));
}

/** The bytes that the protocol's documentation gives for a change with one row. */
function writeChange(tag, { oid, old, before, after }) {
  const row = old === 'nothing' ? after : before;
  const out = new ByteWriter()
    .latin1(tag)
    .int32(oid)
    .latin1({ nothing: 'N', key: 'K', row: 'O' }[old])
    .int16(row.length);
  for (const text of row) {
    if (typeof text === 'string') out.latin1('t').int32(text.length).latin1(text);
    else out.latin1(text === null ? 'n' : 'u');
  }
  return out.text('hex');
}

test('a message of pgoutput that is cut off is refused, and a damaged one never borrows from the next', async () => {
  const client = await newClient();
  for (const statement of [
    `CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, mood mood, name text, big text);
     INSERT INTO t VALUES (1, 'sad', NULL, ${BIG}); CREATE PUBLICATION p FOR TABLE t`,
    `SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')`,
    `INSERT INTO t VALUES (2, 'sad', 'é', ''), (3, NULL, 'c', NULL); UPDATE t SET name = 'a' WHERE id = 1;
     UPDATE t SET id = 4 WHERE id = 1; DELETE FROM t WHERE id = 2; ALTER TABLE t REPLICA IDENTITY FULL;
     UPDATE t SET name = 'd' WHERE id = 3; DELETE FROM t WHERE id = 3; TRUNCATE t; SELECT pg_logical_emit_message(true, 'a', 'b')`,
  ])
    await client.query(statement);
  const { rows } =
    await client.query(`SELECT data FROM pg_logical_slot_get_binary_changes(current_database(), NULL, NULL,
    'proto_version', '1', 'publication_names', 'p', 'messages', 'true')`);
  const messages = rows.map(({ data }) => data);
  expect(new Set(messages.map(tagOf))).toEqual(new Set(Object.keys(READERS)));

  const random = seeded(8);
  const seen = { refused: 0, read: 0 };
  withoutHanging(() => {
    for (const message of messages) {
      expect(readMessage(message)).toBeDefined();
      for (let length = 1; length < message.length; length++)
        expect(readMessage(message.subarray(0, length), message.subarray(length))).toBeUndefined();
      for (const _ of range(300)) {
        const damaged = Buffer.concat([message.subarray(0, 1), damage(message.subarray(1), random)]);
        const read = readMessage(damaged);
        expect(readMessage(damaged, messages[random(messages.length)])).toEqual(read);
        seen[read === undefined ? 'refused' : 'read']++;
        const hasOneRow = read?.old && (read.old === 'nothing' || tagOf(message) === 'D');
        if (hasOneRow) expect(writeChange(tagOf(message), read)).toBe(damaged.toString('hex'));
      }
    }
  });
  expect(Math.min(seen.read, seen.refused)).toBeGreaterThan(500);
});

const COLUMNS = 3;
const ESCAPES = { b: '\b', t: '\t', n: '\n', v: '\v', f: '\f', r: '\r', '\\': '\\' };

/** Parses COPY's text in the slow and plain way. It gives undefined for what COPY never writes. */
function splitCopy(text) {
  const rows = text.split('\n').map((line) => line.split('\t'));
  const isSound = (row) => row.length === COLUMNS && row.every((cell) => /^(\\N|([^\\]|\\[btnvfr\\])*)$/.test(cell));
  if (rows.pop().join() !== '' || !rows.every(isSound)) return undefined;
  return rows.map((row) =>
    row.map((cell) => (cell === '\\N' ? null : cell.replace(/\\(.)/g, (_, letter) => ESCAPES[letter]))),
  );
}

function parseCopy(bytes, random) {
  const parser = new CopyParser(COLUMNS);
  const rows = [];
  return unlessRefused('DATABASE_UNREACHABLE', () => {
    for (let at = 0, size = 0; at < bytes.length; at += size) {
      size = 1 + random(40);
      parser.push(bytes.subarray(at, at + size), (cells) => rows.push(textsOf(cells, COLUMNS)));
    }
    parser.end();
    return rows;
  });
}

test('in chunks of any size, COPY gives the rows of a query, and damaged it is refused or split as it stands', async () => {
  const client = await newClient();
  const random = seeded(9);
  const letters = [...Object.values(ESCAPES), 'N', 'n', '.', 'x'];
  const cell = () =>
    random(5)
      ? range(random(6))
          .map(() => letters[random(letters.length)])
          .join('')
      : null;
  const rows = range(8).map(() => range(COLUMNS).map(cell));
  const values = rows.map((row) => `(${row.map((text) => (text === null ? 'NULL' : client.escapeLiteral(text)))})`);
  const sound = await buffer(client.query(copyStreams.to(`COPY (VALUES ${values}) TO STDOUT`)));
  let refusals = 0;
  withoutHanging(() => {
    for (const _ of range(50)) expect(parseCopy(sound, random)).toEqual(rows);
    for (const _ of range(4000)) {
      const damaged = damage(sound, random);
      // Text in Postgres has no zero byte, and the hot loop does not look for one.
      if (damaged.includes(0)) continue;
      const read = parseCopy(damaged, random);
      expect(read).toEqual(splitCopy(damaged.toString('latin1')));
      if (!read) refusals++;
    }
  });
  expect(refusals).toSatisfy((count) => count > 1000 && count < 3400);
});
