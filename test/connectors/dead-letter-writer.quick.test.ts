import { expect, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import { Transaction } from '../../connectors/protocol/transaction.ts';
import { DeadLetterWriter } from '../../connectors/writing/dead-letter-writer.ts';
import { Names } from '../../coordination/names.ts';

test('a connector that is refused its dead-letter topic starts with a warning, and fails at a change that it must keep', async () => {
  const lines = [];
  const log = { ensureTopic: () => Promise.reject(new EvertError('LOG_REFUSED', 'it is not allowed', 'Allow it.')) };
  const context = { log, names: new Names(undefined), logger: (_, line) => lines.push(line) };
  const writer = await DeadLetterWriter.open(context, { name: 'db', tables: [{ changes: {} }], outboxes: [] });
  expect(lines).toEqual([expect.stringMatching(/^warning: .*not allowed/)]);
  writer.addGap({ name: 'edits', fromMs: 0, untilMs: 1, because: 'the slot was replaced' });
  expect([lines[1], writer.builder.take()]).toEqual([expect.stringMatching(/^warning: edits may lack events/), []]);
  expect(() => writer.add('edits', 'its table had stopped', new Transaction(), Span.of('{}'))).toThrow(
    /must be kept in _evert.connector-dead-letters.db.*not allowed/,
  );
});
