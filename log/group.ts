import type { Writer } from './log.ts';

export const MEMBER_HEARTBEAT_MS = 1000;

/** What a worker tells the group. */
export interface Subscription {
  /** The number of partitions of each topic that the tasks read. */
  readonly topics: Readonly<Record<string, number>>;
  /** How many other workers should keep each task's tables warm. */
  readonly standbys: number;
  /** The tasks that it has been running, those whose tables it follows, and those whose tables are on its disk. */
  readonly active: readonly number[];
  readonly standby: readonly number[];
  readonly stored: readonly number[];
}

export interface Assignment {
  readonly active: readonly number[];
  readonly standby: readonly number[];
  readonly taskCount: number;
  /** Everyone who was dealt a share. */
  readonly members: readonly string[];
}

/** The time from one deal to the next. */
export interface Epoch extends Assignment {
  /** Once the tasks have been dealt again, its commits fail with FENCED. Each must say what it has consumed. */
  readonly writer: Writer;
  /** Aborts when the worker should commit what it has, and ask for the next term. */
  readonly ending: AbortSignal;
}

export interface Group {
  /** Ends the present term, and waits for the next. */
  next(offer: Subscription): Promise<Epoch>;
  /** Lets the others take over at once. */
  leave(): Promise<void>;
}

export function taskCountOf({ topics }: Pick<Subscription, 'topics'>): number {
  return Math.max(...Object.values(topics));
}

/** How much a worker would have to read before it could run the task: the less, the better. */
function coldness({ active, standby, stored }: Subscription, task: number): number {
  return [active.includes(task), standby.includes(task), stored.includes(task), true].indexOf(true);
}

/** Deals the tasks evenly, each to the worker that is warmest for it among those with room. */
export function assignTasks(offers: ReadonlyMap<string, Subscription>): Map<string, Assignment> {
  const members = [...offers.keys()].sort();
  const taskCount = Math.max(...[...offers.values()].map(taskCountOf));
  const hands = members.map((member) => ({
    offer: offers.get(member)!,
    active: [] as number[],
    standby: [] as number[],
  }));
  const evenShare = Math.floor(taskCount / hands.length);
  const undealt = new Set(Array(taskCount).keys());
  let oddTasks = taskCount % hands.length;
  for (const limit of [0, 1, 2, 3]) {
    for (const task of undealt) {
      const [hand] = hands
        .filter(
          ({ offer, active }) => coldness(offer, task) <= limit && active.length < evenShare + Math.sign(oddTasks),
        )
        .sort((a, b) => a.active.length - b.active.length);
      if (!hand) continue;
      if (hand.active.push(task) > evenShare) oddTasks--;
      undealt.delete(task);
    }
  }
  // A worker's standbys are spread over the others, so that each of them can take a part of its tasks warm.
  const standbys = Math.max(...hands.map(({ offer }) => offer.standbys));
  for (const task of hands.flatMap(({ active }) => active)) {
    const others = hands
      .filter(({ active }) => !active.includes(task))
      .sort((a, b) => a.standby.length - b.standby.length || coldness(a.offer, task) - coldness(b.offer, task));
    for (const hand of others.slice(0, standbys)) hand.standby.push(task);
  }
  const inOrder = (tasks: number[]): number[] => tasks.sort((a, b) => a - b);
  return new Map(
    hands.map(({ active, standby }, index) => [
      members[index]!,
      { active: inOrder(active), standby: inOrder(standby), taskCount, members },
    ]),
  );
}
