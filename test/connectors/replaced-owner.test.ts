// What a connector may do once it wakes up, and another has taken its place.
import { expect, test } from 'vitest';
import { EvertError } from '../../base/errors.ts';
import { Slot } from '../../connectors/catalog/slot.ts';
import { Database } from '../../connectors/protocol/database.ts';
import { PartContext } from '../../coordination/context.ts';
import { Lease } from '../../coordination/lease.ts';
import { Names } from '../../coordination/names.ts';
import { scratchFolder, silent } from '../support/basics.ts';
import { newCapture } from '../support/capture.ts';
import { openTestLog } from '../support/logs.ts';

const names = new Names(undefined);

test.each([
  ['gives up over a lost slot while it is the owner', false, 'SLOT_LOST'],
  ['tries again once it is not', true, 'FENCED'],
])('a connector %s', async (_, isReplaced, code) => {
  const context = new PartContext(await openTestLog('embedded'), names, scratchFolder(), silent);
  const holding = Lease.hold(
    context,
    { kind: 'connector', name: 'db' },
    new AbortController().signal,
    async (lease) => {
      await lease.settle();
      if (isReplaced) await context.log.writer(names.internal('connector', 'db'));
      throw new EvertError('SLOT_LOST', 'the slot has moved on', 'Recover.');
    },
  );
  await expect(holding).rejects.toMatchObject({ code });
});

test("it cannot drop its successor's slot, and failing to make its own is no reason to give up", async () => {
  const { database } = await newCapture();
  await Database.use(database.url, {}, async (connection) => {
    const slot = await Slot.of(connection, names, { name: 'db' });
    await slot.create();
    const seen = await slot.state();
    await slot.drop(seen);
    const confirmed = await slot.create();

    for (const stale of [seen, undefined]) await slot.drop(stale);
    expect(await slot.state()).toMatchObject({ confirmed });
    await expect(slot.create()).rejects.toMatchObject({ code: 'DATABASE_UNREACHABLE' });
  });
});
