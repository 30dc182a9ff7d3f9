import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { DAY_MS } from '../../base/time.ts';
import { murmur2 } from '../../log/partitioner.ts';
import { TableStore } from '../../store/table-store.ts';
import { range, scratchFolder, seeded } from '../support/basics.ts';

afterEach(() => vi.useRealTimers());

async function openStore(directory, options = {}) {
  const discards = [];
  const store = await TableStore.open({
    directory,
    source: 's',
    cacheBytes: 2 ** 20,
    onDiscard: (why) => discards.push(why),
    ...options,
  });
  onTestFinished(() => store.close());
  const rowAt = (key, timeMs) => {
    const version = store.find(Span.of(key), murmur2(Span.of(key)), timeMs);
    return timeMs < version.fromMs ? undefined : version.row.text();
  };
  return { store, discards, rowAt };
}

test.each([0, 3000, 20_000, 2 ** 22])(
  'finds what a plain list of versions has, with a cache of %i bytes',
  async (cacheBytes) => {
    const random = seeded(cacheBytes + 1);
    const directory = scratchFolder();
    const versions = new Map();
    const randomKey = () => (random(4) === 0 ? `hot${random(3)}` : 'k'.repeat(random(12)) + random(60));
    let { store, rowAt } = await openStore(directory, { cacheBytes });
    let timeMs = 1000;
    for (const round of range(60)) {
      for (const _ of range(random(200))) {
        const [key, row] = [randomKey(), ['', 'same', `${round}`.repeat(1 + random(70))][random(3)]];
        timeMs += random(3);
        store.change(Span.of(key), timeMs, Span.of(row));
        versions.set(key, [...(versions.get(key) ?? []), { timeMs, row }]);
      }
      await store.save(round + 1, true);
      if (round % 25 === 24) {
        await store.close();
        ({ store, rowAt } = await openStore(directory, { cacheBytes }));
        expect(store.offset).toBe(round + 1);
      }
      for (const _ of range(300)) {
        const [key, atMs] = [randomKey(), random(2) ? timeMs : 990 + random(timeMs - 980)];
        expect(rowAt(key, atMs)).toBe(versions.get(key)?.findLast((version) => version.timeMs <= atMs)?.row);
      }
    }
  },
);

test('changes that were not saved are gone with their offset', async () => {
  const directory = scratchFolder();
  const { store } = await openStore(directory);
  store.change(Span.of('a'), 1, Span.of('saved'));
  await store.save(1, true);
  store.change(Span.of('a'), 2, Span.of('not saved'));
  await store.close();
  const again = await openStore(directory);
  expect([again.store.offset, again.rowAt('a', 5)]).toEqual([1, 'saved']);
});

test.each([
  ['another log', () => ({ source: 'other' })],
  ['missed a delete', () => void vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 8 * DAY_MS })],
  [
    'damaged',
    (directory) =>
      writeFileSync(
        join(
          directory,
          readdirSync(directory).find((name) => name.startsWith('MANIFEST')),
        ),
        'x'.repeat(99),
      ),
  ],
])('starts again from nothing when it cannot be trusted: %s', async (reason, spoil) => {
  const directory = scratchFolder();
  const { store } = await openStore(directory);
  store.change(Span.of('a'), 1, Span.of('old'));
  await store.save(1, true);
  await store.close();
  const again = await openStore(directory, spoil(directory));
  expect(again.discards).toEqual([expect.stringContaining(reason)]);
  expect([again.store.offset, again.rowAt('a', 5)]).toEqual([0, undefined]);
});
