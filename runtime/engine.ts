// What joins of streams, joins of tables and operators each bring to the tasks, the group and the transactions that they share.

import type { ClockCut, OutputTableCut, StageCounts, StageCut } from '../coordination/cuts.ts';
import type { Lease } from '../coordination/lease.ts';
import type { Progress } from '../coordination/progress.ts';
import type { JoinPlan } from '../joins/plan.ts';
import type { Fetched, Position } from '../log/log.ts';
import type { Input } from './input.ts';
import type { InputTopic } from './set-up.ts';
import type { Missing } from './stage-inputs.ts';

/** A worker's LevelDB stores, each of which follows a topic. They outlast a term. */
export interface Stores {
  readonly watermarkMs: number;
  /** How many changes they have yet to read. */
  readonly lag: number;
  readonly reads: readonly { readonly cached: number; readonly fromDisk: number }[];
  isStored(task: number): boolean;
  /** Opens those of these tasks, and closes the others. */
  hold(tasks: readonly number[]): Promise<void>;
  positions(): Position[];
  /** Takes in what was fetched for `positions`. False when the plan must be made anew. */
  accept(results: readonly Fetched[]): Promise<boolean>;
  close(): Promise<void>;
}

export interface Hand {
  readonly active: readonly number[];
  readonly inputs: readonly Input[];
  /** To be added to. */
  readonly counts: StageCounts;
  /** The last word of the tasks' earlier owners. */
  readonly before: readonly Progress<StageCut>[];
}

/** The work of one term. */
export interface Shift {
  /** For its first cut. */
  readonly table?: OutputTableCut;
  readonly clock?: ClockCut;
  run(lease: Lease<StageCut>, termEnding: AbortSignal): Promise<void>;
}

/** A plan whose topics and schemas are in the log. */
export interface PreparedStage {
  readonly plan: JoinPlan;
  readonly schemaId: number;
  /** Upstream ones first. */
  readonly inputs: readonly InputTopic[];
  /** The topics whose ends its cuts name. */
  readonly outputs: readonly string[];
  begin(hand: Hand): Shift;
}

export interface Engine {
  readonly stores: Stores;
  prepare(): Promise<PreparedStage | Missing>;
}
