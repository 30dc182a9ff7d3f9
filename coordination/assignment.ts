// Decides which worker of a group runs which task. The assignment is even, and as sticky as that allows.
import assert from 'node:assert/strict';
import { type Assignment, type Subscription, taskCountOf } from '../log/group-protocol.ts';

/** Ranks how much a worker would have to read before it could run a task. */
const RESTORE_COST = { active: 0, standby: 1, stored: 2, nothingOnDisk: 3 } as const;

/** A member, and the tasks that it has been given so far. */
interface Worker {
  readonly member: string;
  readonly subscription: Subscription;
  readonly active: number[];
  readonly standby: number[];
}

/** Takes the subscription of each member, and returns the assignment of each. */
export function assignTasks(subscriptions: ReadonlyMap<string, Subscription>): Map<string, Assignment> {
  const members = [...subscriptions.keys()].sort();
  const taskCount = Math.max(...[...subscriptions.values()].map(taskCountOf));
  const workers = members.map(
    (member): Worker => ({ member, subscription: subscriptions.get(member)!, active: [], standby: [] }),
  );
  assignActiveTasks(workers, taskCount);
  assignStandbyTasks(workers);

  const assignments = new Map<string, Assignment>();
  for (const { member, active, standby } of workers) {
    assignments.set(member, { active: ascending(active), standby: ascending(standby), taskCount, members });
  }
  return assignments;
}

/** Gives each task to the worker with the least to restore for it, among those that have room. */
function assignActiveTasks(workers: readonly Worker[], taskCount: number): void {
  const tasksPerWorker = Math.floor(taskCount / workers.length);
  // When the tasks do not divide evenly, this many workers take one more.
  let extraTasks = taskCount % workers.length;
  const unassigned = new Set(Array(taskCount).keys());
  // Cheap placements go first, or a task with no state could take the room of one that a worker is running.
  for (const costMax of Object.values(RESTORE_COST)) {
    for (const task of unassigned) {
      const capacity = extraTasks > 0 ? tasksPerWorker + 1 : tasksPerWorker;
      const [leastBusy] = workers
        .filter((worker) => worker.active.length < capacity && restoreCost(worker, task) <= costMax)
        .sort((a, b) => a.active.length - b.active.length);
      if (!leastBusy) continue;
      leastBusy.active.push(task);
      if (leastBusy.active.length > tasksPerWorker) extraTasks--;
      unassigned.delete(task);
    }
  }
  assert.equal(unassigned.size, 0, 'every task must have a worker');
}

/** Spreads the standbys of each worker's tasks over the others, so that its failure leaves each a few warm tasks. */
function assignStandbyTasks(workers: readonly Worker[]): void {
  const standbysPerTask = Math.max(...workers.map(({ subscription }) => subscription.standbys));
  for (const owner of workers) {
    for (const task of owner.active) {
      const candidates = workers
        .filter((worker) => worker !== owner)
        .sort((a, b) => a.standby.length - b.standby.length || restoreCost(a, task) - restoreCost(b, task));
      for (const worker of candidates.slice(0, standbysPerTask)) worker.standby.push(task);
    }
  }
}

function restoreCost({ subscription }: Worker, task: number): number {
  if (subscription.active.includes(task)) return RESTORE_COST.active;
  if (subscription.standby.includes(task)) return RESTORE_COST.standby;
  if (subscription.stored.includes(task)) return RESTORE_COST.stored;
  return RESTORE_COST.nothingOnDisk;
}

function ascending(tasks: readonly number[]): number[] {
  return tasks.toSorted((a, b) => a - b);
}
