import { runInNewContext } from 'node:vm';
import { range } from './basics.ts';

/** Bytes that mean something to a varint, a length or an escape. */
const SPECIAL_BYTES = [0x00, 0x01, 0x02, 0x09, 0x0a, 0x5c, 0x4e, 0x7f, 0x80, 0xfe, 0xff];

/** A copy that is cut off, or has bytes changed, added or removed. It can come out the same. */
export function damage(bytes, random) {
  const at = random(bytes.length);
  const byte = () => (random(2) ? SPECIAL_BYTES[random(SPECIAL_BYTES.length)] : random(256));
  const splice = (removed, added) =>
    Buffer.concat([bytes.subarray(0, at), Buffer.from(added), bytes.subarray(at + removed)]);
  const run = 1 + random(12);
  return [
    () => splice(bytes.length, []),
    () => splice(1, [bytes[at] ^ (1 << random(8))]),
    () => splice(1, [byte()]),
    () => splice(run, range(run).map(byte)),
    () => splice(run, Array(run).fill(0xff)),
    () => splice(0, Array(run).fill(byte())),
    () => splice(run, []),
  ][random(7)]();
}

/** A test's own time-out cannot end a loop that never yields. */
export const withoutHanging = (work) => runInNewContext('work()', { work }, { timeout: 60_000 });

/** What `read` gives, or undefined if it refuses with this code. Any other error fails the test. */
export function unlessRefused(code, read) {
  try {
    return read();
  } catch (error) {
    if (error.code !== code) throw error;
  }
}
