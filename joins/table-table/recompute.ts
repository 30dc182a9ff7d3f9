// Works out a join of tables from its tables' topics alone, as one task with a temporary state. That task is the home
// of every base row, which means that it writes the row's output. So no mail (records between tasks) goes through the
// log, and only the chores (stored background tasks) must be run to their end.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join as joinPath } from 'node:path';
import { FOREVER_MS } from '../../base/time.ts';
import { sumCounts } from '../../coordination/stage-feed.ts';
import type { Log } from '../../log/log.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { scanAll } from '../../log/scan.ts';
import { TaskState } from '../../store/task-state.ts';
import type { Output } from './home.ts';
import { TableJoiner, type TableJoinerParts } from './table-joiner.ts';
import { tablesRead } from './table-plan.ts';

const UNSAVED_BYTES_MAX = 4 * 2 ** 20;

/** A key may be written several times, and the last counts. */
export async function recompute(
  log: Log,
  parts: Pick<TableJoinerParts, 'plan' | 'registryOf'>,
  write: Output['write'],
  signal: AbortSignal,
): Promise<void> {
  const directory = mkdtempSync(joinPath(tmpdir(), 'evert-'));
  const state = await TaskState.open({
    directory,
    source: '',
    ends: [],
    cacheBytes: 8 * UNSAVED_BYTES_MAX,
    tombstoneMs: FOREVER_MS,
    onDiscard: () => undefined,
  });
  const outside = {
    homes: 1,
    taskOf: () => 0,
    write,
    mail: () => undefined,
    reject: () => undefined,
    clear: () => undefined,
    isFull: () => state.changedBytes > UNSAVED_BYTES_MAX,
  };
  const joiner = new TableJoiner({
    ...parts,
    schemaId: 0,
    counts: sumCounts([]),
    outside,
    states: new Map([[0, state]]),
    pendingMs: Infinity,
  });
  try {
    for (const [input, { topic }] of [...tablesRead(parts.plan.stage).entries()].reverse()) {
      for await (const fetched of scanAll(log, topic, signal)) {
        const records = new RecordCursor({ ...fetched, partition: 0 });
        for (let pause = joiner.run(input, records); pause !== 'done'; pause = joiner.run(input, records))
          await (pause === 'needs-schema' ? joiner.loadSchema(records) : state.save(0));
      }
      for (; joiner.pendingMs < Infinity; await joiner.doChores()) {
        signal.throwIfAborted();
        await state.save(0);
      }
    }
    signal.throwIfAborted();
  } finally {
    await state.close();
    rmSync(directory, { recursive: true });
  }
}
