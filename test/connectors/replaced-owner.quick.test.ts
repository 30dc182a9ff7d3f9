// How a connector reports a lost slot, before and after another has taken its lease.
import { expect, test } from 'vitest';
import { EvertError } from '../../base/errors.ts';
import { PartContext } from '../../coordination/context.ts';
import { Lease } from '../../coordination/lease.ts';
import { Names } from '../../coordination/names.ts';
import { scratchFolder, silent } from '../support/basics.ts';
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
