import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { DAY_MS } from '../../base/time.ts';
import { murmur2 } from '../../log/partitioner.ts';
import { TableStore } from '../../store/table-store.ts';
import { range, scratchFolder, seeded } from '../support/basics.ts';

afterEach(() => vi.useRealTimers());

const laterBy = (ms) => void vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + ms });

async function openStore(directory, options = {}) {
  const discards = [];
  const store = await TableStore.open({
    directory,
    source: 's',
    cacheBytes: 2 ** 20,
    keepsHistory: true,
    tombstoneMs: 7 * DAY_MS,
    ends: [1000],
    onDiscard: (why) => discards.push(why),
    ...options,
  });
  onTestFinished(() => store.close());
  const rowAt = (key, timeMs) => {
    const version = store.find(Span.of(key), murmur2(Span.of(key)), timeMs);
    return timeMs < version.fromMs ? undefined : version.row.text() || undefined;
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
        const key = randomKey();
        const row = ['', 'same', `${round}`.repeat(1 + random(70))][random(3)];
        timeMs += random(3);
        store.change(Span.of(key), timeMs, Span.of(row));
        versions.set(key, [...(versions.get(key) ?? []), { timeMs, row }]);
      }
      await store.save({ 0: round + 1 }, true);
      laterBy(100);
      if (round % 25 === 24) {
        await store.close();
        ({ store, rowAt } = await openStore(directory, { cacheBytes }));
        expect(store.offsetOf(0)).toBe(round + 1);
      }
      for (const _ of range(300)) {
        const key = randomKey();
        const atMs = random(2) ? timeMs : 990 + random(timeMs - 980);
        expect(rowAt(key, atMs)).toBe(
          versions.get(key)?.findLast((version) => version.timeMs <= atMs)?.row || undefined,
        );
      }
    }
  },
);

test('changes that were not saved are gone with their offset', async () => {
  const directory = scratchFolder();
  const { store } = await openStore(directory);
  store.change(Span.of('a'), 1, Span.of('saved'));
  await store.save({ 0: 1 }, true);
  laterBy(2000);
  await store.save({}, true);
  store.change(Span.of('a'), 2, Span.of('not saved'));
  await store.close();
  const again = await openStore(directory);
  expect([again.store.offsetOf(0), again.rowAt('a', 5)]).toEqual([1, 'saved']);
});

test('a restore answers from its cache at once, and a copy of its files counts only once they have every row', async () => {
  const directory = scratchFolder();
  const { store, rowAt } = await openStore(directory, { cacheBytes: 2 ** 22 });
  const afterKill = async () => {
    const copy = scratchFolder();
    cpSync(directory, copy, { recursive: true });
    const { store, discards, rowAt } = await openStore(copy);
    return [discards, store.offsetOf(0), rowAt('k0', 1), rowAt('k0', 2), rowAt('k9999', 2)];
  };
  for (const number of range(10_000)) store.change(Span.of(`k${number}`), 1, Span.of('first'));
  await store.save({ 0: 1 }, true);
  store.change(Span.of('k0'), 2, Span.of('second'));
  await store.save({ 0: 2 }, true);
  expect([rowAt('k0', 1), rowAt('k0', 2), rowAt('k9999', 2)]).toEqual(['first', 'second', 'first']);
  expect(await afterKill()).toEqual([['its last restore was cut short'], 0, undefined, undefined, undefined]);
  laterBy(2000);
  for (const _ of range(3)) await store.save({}, true);
  expect(await afterKill()).toEqual([[], 2, 'first', 'second', 'first']);
});

test.each([
  ['ahead of its topic', () => ({ ends: [0] })],
  ['another log', () => ({ source: 'other' })],
  ['missed a delete', () => laterBy(8 * DAY_MS)],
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
  await store.save({ 0: 1 }, true);
  await store.close();
  const again = await openStore(directory, spoil(directory));
  expect(again.discards).toEqual([expect.stringContaining(reason)]);
  expect([again.store.offsetOf(0), again.rowAt('a', 5)]).toEqual([0, undefined]);
});

test.each([
  [
    'a byte of a sorted file changes',
    '.ldb',
    (path, bytes) => writeFileSync(path, bytes.fill(bytes[500] ^ 1, 500, 501)),
  ],
  ['a sorted file is gone', '.ldb', (path) => rmSync(path)],
  [
    'a write in the middle of its journal is damaged',
    '.log',
    (path, bytes) => writeFileSync(path, bytes.fill(bytes[40_000] ^ 1, 40_000, 40_001)),
  ],
])('starts again from nothing when %s, which LevelDB itself may not notice', async (_, ending, spoil) => {
  const directory = scratchFolder();
  for (const round of range(2)) {
    const { store } = await openStore(directory, { cacheBytes: 0 });
    for (const write of range(100)) {
      store.change(Span.of(`${round}-${write}`), 1, Span.of('x'.repeat(1000)));
      await store.save({ 0: 100 * round + write + 1 }, true);
    }
    await store.close();
  }
  const path = join(
    directory,
    readdirSync(directory).find((name) => name.endsWith(ending)),
  );
  spoil(path, readFileSync(path));
  const again = await openStore(directory);
  expect([again.discards, again.store.offsetOf(0)]).toEqual([['its files are damaged'], 0]);
});

test('a save whose offset goes back is refused, and stores nothing', async () => {
  const directory = scratchFolder();
  const { store } = await openStore(directory, { cacheBytes: 0 });
  store.change(Span.of('a'), 1, Span.of('first'));
  await store.save({ 0: 5 }, true);
  store.change(Span.of('a'), 2, Span.of('second'));
  await expect(store.save({ 0: 4 }, true)).rejects.toThrow('a checkpoint would go back');
  await store.close();
  const again = await openStore(directory);
  expect([again.store.offsetOf(0), again.rowAt('a', 5)]).toEqual([5, 'first']);
});

test('starts again from nothing when its checkpoint has an offset that cannot be', async () => {
  const directory = scratchFolder();
  const { store } = await openStore(directory, { cacheBytes: 0 });
  await store.save({ 0: 1 }, true);
  await store.close();
  const level = new ClassicLevel(directory);
  await level.put('c1', JSON.stringify({ ...JSON.parse(await level.get('c1')), offsets: { 0: -1 } }));
  await level.close();
  const again = await openStore(directory);
  expect([again.discards, again.store.offsetOf(0)]).toEqual([['its files are damaged'], 0]);
});

test('pruning removes what ended before the horizon, and leaves every later answer as it was', async () => {
  const directory = scratchFolder();
  const random = seeded(5);
  const { store } = await openStore(directory);
  const changes = range(9000).map((timeMs) => ({ key: `k${random(900)}`, timeMs, row: random(4) ? `v${timeMs}` : '' }));
  for (const { key, timeMs, row } of changes) store.change(Span.of(key), timeMs, Span.of(row));
  await store.save({ 0: 1 }, true);
  laterBy(2000);
  for (const _ of range(10)) await store.save({}, true).then(() => store.prune(8000, DAY_MS));
  await store.close();

  const level = new ClassicLevel(directory);
  const kept = (await level.values().all()).flatMap((value) => /v\d+$/.exec(value) ?? []);
  await level.close();
  const at = (key, timeMs) => changes.findLast((change) => change.key === key && change.timeMs <= timeMs);
  const needed = changes.filter((change) => change.row && (change.timeMs >= 8000 || change === at(change.key, 7999)));
  expect(kept.sort()).toEqual(needed.map(({ row }) => row).sort());
  const { rowAt } = await openStore(directory);
  for (const _ of range(1000)) {
    const key = `k${random(900)}`;
    const timeMs = 8000 + random(1000);
    expect(rowAt(key, timeMs)).toBe(at(key, timeMs)?.row || undefined);
  }
});
