import { expect, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { partitionFor } from '../../log/partitioner.ts';

test("keys go to the partitions that Java's client chooses", () => {
  expect(partitionFor(Span.of('100:48069'), 12)).toBe(9);
  expect(partitionFor(Span.of('TT0124'), 15)).toBe(10);
});
