import * as format from '../../log/batch-format.ts';
import { CODECS } from '../../log/compression.ts';
import { range } from './basics.ts';

/** The batch's header before other records, with a checksum that fits them. */
export function withRecords(batch, records, codec = 'none') {
  const other = Buffer.concat([batch.subarray(0, format.HEADER_BYTES), records]);
  format.setFlag(other, CODECS.indexOf(codec));
  return format.seal(other);
}

/** A frame of blocks that each repeat a zero byte. */
export function zstdFrame(windowBits, blocks, blockBytes) {
  const block = Buffer.alloc(4);
  block.writeUIntLE(blockBytes * 8 + 2, 0, 3);
  const frame = Buffer.concat([
    Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, (windowBits - 10) * 8),
    Buffer.alloc(4 * blocks, block),
  ]);
  frame[frame.length - 4] |= 1;
  return frame;
}

/** Node 20 cannot write Zstandard. The frame is what `zstd --no-check` makes of these records in a batch. */
export const ZSTD_SAMPLE = {
  records: range(30).map((n) => ({ timeMs: n, key: `key ${n}`, value: `the value of record ${n * n}` })),
  frame: Buffer.from(
    'KLUv/QBYJQgAMk8uIiDpNmNAveo0HapdABIgHWPL0yZJssVwDkI1CARCgdpwyKUzfanRPJfvpctdt6m6melarpUtM5mn+TyqicHoysvlOFtosRzXhF6lchw+R6Ec37ZKHW+ZbTI5vlAlkuNwoUjkuGpCIMdZssfj+Foss5jC4TjOHmw0ltZ9DMbSUN1isfRCq1As3fJpjrP0skcTiaUhhEAcrXk4HM2YwXD0UgIHm4DpQA1s1JRgAKCgJgIEzFILU4HzRwFDqBGwTYmI3T8D0JuFAxGAYCn+IeoBXZ44dnFCMQ7EQTgEB1wDZN9Xyv0wM9fRDOcke4hTI5rQD/GKlUVwBF3KFSIPyCUFqQI=',
    'base64',
  ),
};
