// A commit as the messages of pgoutput.
import { TABLES } from './postgres.ts';

const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);

// These give texts with one character for each byte.
const int16 = (value) => String.fromCharCode((value >>> 8) & 255, value & 255);
const int32 = (value) => int16(value >>> 16) + int16(value);
const int64 = (value) => int32(Math.floor(value / 2 ** 32)) + int32(value);
const sized = (text) => int32(text.length) + text;

function relation(table, isIdentityFull) {
  const { oid, columns } = TABLES[table];
  const described = Object.entries(columns).map(
    ([name, type], at) => `${at === 0 || isIdentityFull ? '\x01' : '\0'}${name}\0${int32(type)}${int32(-1)}`,
  );
  return `R${int32(oid)}public\0${table}\0${isIdentityFull ? 'f' : 'd'}${int16(described.length)}${described.join('')}`;
}

function tuple(table, row, unchanged = undefined) {
  const cells = Object.keys(TABLES[table].columns).map((name) =>
    (row[name] ?? null) === null ? 'n' : name === unchanged ? 'u' : `t${sized(String(row[name]))}`,
  );
  return int16(cells.length) + cells.join('');
}

function change({ table, old, row }, isIdentityFull) {
  const oid = int32(TABLES[table].oid);
  if (!old) return row ? `I${oid}N${tuple(table, row)}` : `T${int32(1)}\0${oid}`;
  const before = isIdentityFull ? `O${tuple(table, old)}` : `K${tuple(table, { id: old.id })}`;
  if (!row) return `D${oid}${before}`;
  const after = tuple(table, row, row.bio === old.bio ? 'bio' : undefined);
  return `U${oid}${isIdentityFull || old.id !== row.id ? before : ''}N${after}`;
}

/** `described` holds the tables whose relation message this session has had. */
export function messagesOf({ id, lsn, endLsn, timeMs, changes, messages }, described, isIdentityFull) {
  const time = int64((timeMs - POSTGRES_EPOCH_MS) * 1000);
  const texts = [`B${int64(lsn)}${time}${int32(id)}`];
  for (const one of changes) {
    if (!described.has(one.table)) texts.push(relation(one.table, isIdentityFull));
    described.add(one.table);
    texts.push(change(one, isIdentityFull));
  }
  for (const { prefix, content } of messages) texts.push(`M\x01${int64(lsn)}${prefix}\0${sized(content)}`);
  texts.push(`C\0${int64(lsn)}${int64(endLsn)}${time}`);
  return texts.map((text) => Buffer.from(text, 'latin1'));
}
