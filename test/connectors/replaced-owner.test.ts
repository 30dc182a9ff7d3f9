// What a connector may do once it wakes up, and another has taken its place.
import { expect, test } from 'vitest';
import { Slot } from '../../connectors/catalog/slot.ts';
import { Database } from '../../connectors/protocol/database.ts';
import { Names } from '../../coordination/names.ts';
import { newCapture } from '../support/capture.ts';

const names = new Names(undefined);

test("a replaced connector cannot drop its successor's slot, and failing to make its own is no reason to give up", async () => {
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
