import { rm } from 'node:fs/promises';
import { join as joinPath } from 'node:path';
import { explain, isTransient } from '../base/errors.ts';
import { every, pause } from '../base/time.ts';
import type { JoinConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { progressBatch } from '../coordination/lease.ts';
import { type LocalLock, tryLock } from '../coordination/local-lock.ts';
import { HEARTBEAT_EVERY_MS, PROGRESS_SETTINGS, type Progress } from '../coordination/progress.ts';
import { streamEngine } from '../joins/stream-table/stream-engine.ts';
import { tableEngine } from '../joins/table-table/table-engine.ts';
import type { Registry } from '../schema/registry.ts';
import { isDamage } from '../store/table-files.ts';
import { Member } from './member.ts';
import { operatorEngine } from './operators/operator-engine.ts';
import type { Missing } from './stage-inputs.ts';

const BASIS_POLL_MS = 100;
/** `evert status` takes a lock for an instant, to see whether it is held. */
const LOCK_RETRY_MS = 20;

/** Each worker on a machine has a seat, which gives it its folder and its name in the group. */
async function takeSeat(context: PartContext, join: JoinConfig): Promise<{ seat: number; lock: LocalLock }> {
  for (let tries = 0; ; tries++) {
    const seat = Math.floor(tries / 2);
    const lock = tryLock(context.lockPath(join, seat));
    if (lock) return { seat, lock };
    await pause(LOCK_RETRY_MS);
  }
}

/** Runs one worker of a join until `stop` aborts. Its stream's topic must exist. */
export async function runStage(
  context: PartContext,
  registry: Registry,
  join: JoinConfig,
  stop: AbortSignal,
): Promise<void> {
  const { topic } = context.feed(join);
  await context.log.ensureTopic(topic, PROGRESS_SETTINGS);
  const { seat, lock } = await takeSeat(context, join);
  const directory = joinPath(context.stateDirectory(join), `worker-${seat}`);
  const engine = join.operator ? operatorEngine : join.asTable ? tableEngine : streamEngine;
  const { stores, prepare } = engine(context, registry, join, directory);
  const member = new Member(context, join, seat, stores);
  /** What a worker says while it has no task to say it with. */
  const tell = (state: Progress<unknown>['state'], missing: Missing = {}): Promise<void> =>
    context.log.append(progressBatch(context, topic, { state, seat, ...missing }));

  const serve = async (): Promise<void> => {
    let isWaiting = false;
    for (const isBeatDue = every(HEARTBEAT_EVERY_MS, { first: true }); !stop.aborted; ) {
      const prepared = await prepare();
      isWaiting = !('plan' in prepared);
      if (!('plan' in prepared)) {
        if (isBeatDue()) await tell('running', prepared);
        await pause(BASIS_POLL_MS, stop);
        continue;
      }
      await member.serveTerm(prepared, stop).catch(async (error: unknown) => {
        if (!isDamage(error)) throw error;
        context.logger(join.name, 'restoring its tables: their files are damaged');
        await stores.close();
        await rm(directory, { recursive: true });
      });
    }
    if (isWaiting) await tell('stopped');
  };
  try {
    await context.metrics.during(member.readings, serve);
  } catch (error) {
    if (!isTransient(error)) await tell('failed', { note: explain(error) }).catch(() => undefined);
    throw error;
  } finally {
    await Promise.all([member.leave(), stores.close()]).finally(() => lock.release());
  }
}
