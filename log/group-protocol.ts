// What the members of a group and its leader send each other. Both logs store these as JSON, so the keys are a format.

export const MEMBER_HEARTBEAT_MS = 1000;

/** What a worker sends when it joins the group. */
export interface Subscription {
  /** The number of partitions of each topic that the tasks read. */
  readonly topics: Readonly<Record<string, number>>;
  /** How many other workers should keep each task's tables warm. */
  readonly standbys: number;
  /** The tasks that the worker has been running. */
  readonly active: readonly number[];
  /** The tasks whose tables the worker keeps up to date without running them. */
  readonly standby: readonly number[];
  /** The tasks whose tables are on the worker's disk, however old. */
  readonly stored: readonly number[];
}

/** What a rebalance gives to one worker. */
export interface Assignment {
  readonly active: readonly number[];
  readonly standby: readonly number[];
  readonly taskCount: number;
  /** Every member that took part in the rebalance. */
  readonly members: readonly string[];
}

/** Task N reads partition N of each topic that has one. */
export function taskCountOf({ topics }: Pick<Subscription, 'topics'>): number {
  return Math.max(...Object.values(topics));
}

/** Gives each member its assignment. One member runs it for all at a rebalance, as with Kafka's own assignors. */
export type Assignor = (subscriptions: ReadonlyMap<string, Subscription>) => Map<string, Assignment>;
