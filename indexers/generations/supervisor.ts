import { explain, isTransient } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import type { Reading } from '../../base/metrics.ts';
import { keepTrying } from '../../base/retry.ts';
import { formatSeconds, Pace, SECOND_MS } from '../../base/time.ts';
import type { GenerationCut } from '../../coordination/cuts.ts';
import { lagBehind } from '../../log/offsets.ts';
import type { IndexDependencies } from '../backends/backends.ts';
import { Follower } from '../feed/follower.ts';
import type { Generation } from './generations.ts';

/** A build's rate is taken over about this long. */
const RATE_WINDOW_MS = 5 * SECOND_MS;

/** Runs one generation's follower, and says how it does. Its failures are its own, and stop no other generation. */
export class Supervisor {
  readonly follower: Follower;
  hasStopped = false;
  private failure: string | undefined;
  private rate: number | undefined;
  private readonly marks: { readonly atMs: number; readonly done: number }[] = [];

  constructor(
    private readonly dependencies: IndexDependencies,
    readonly generation: Generation,
  ) {
    this.follower = new Follower(dependencies, generation);
  }

  get problem(): string | undefined {
    return this.follower.isLevel ? undefined : this.failure;
  }

  /** Throws only when a failure that could pass has lasted too long. */
  async run(signal: AbortSignal): Promise<void> {
    const { index, number } = this.generation;
    const note = (error: unknown, fate: string): void => {
      if (this.failure !== explain(error))
        this.dependencies.context.logger(index, `generation ${number} ${fate}: ${explain(error)}`);
      this.failure = explain(error);
    };
    [this.hasStopped, this.failure] = [false, undefined];
    try {
      await keepTrying(
        () => this.follower.run(signal),
        signal,
        (error) => note(error, 'is held up'),
      );
    } catch (error) {
      if (signal.aborted) return;
      this.hasStopped = true;
      note(error, 'has stopped');
      if (isTransient(error)) throw error;
    }
  }

  /** Also passes on a new rate. */
  look(): GenerationCut {
    const { follower, generation, problem, hasStopped } = this;
    if (generation.rate !== this.rate) [this.rate, follower.pace] = [generation.rate, new Pace(generation.rate)];
    if (follower.isLevel) this.failure = undefined;
    const { offsets, rejected, ready } = follower.checkpoint;
    const cut = { offsets, documents: follower.documents, rejected, ready, problem, hasStopped };
    return ready || follower.goal.length === 0 ? cut : { ...cut, build: this.measureBuild() };
  }

  readings(): Reading[] {
    const { documents, checkpoint, goal } = this.follower;
    const labels = { index: this.generation.index, generation: this.generation.number };
    return [
      { name: 'evert_index_documents', labels, value: documents },
      { name: 'evert_index_rejected_total', labels, value: checkpoint.rejected },
      { name: 'evert_index_lag_records', labels, value: lagBehind(checkpoint.offsets, goal) },
      { name: 'evert_index_following', labels, value: this.problem ? 0 : 1 },
    ];
  }

  private measureBuild(): NonNullable<GenerationCut['build']> {
    const { marks } = this;
    const { starts, offsets, goal } = this.follower;
    const [atMs, done] = [Date.now(), lagBehind(starts, offsets)];
    marks.push({ atMs, done });
    while (atMs - marks[0]!.atMs > RATE_WINDOW_MS || marks[0]!.done > done) marks.shift();
    const perSecond = Math.round(((done - marks[0]!.done) * SECOND_MS) / Math.max(SECOND_MS, atMs - marks[0]!.atMs));
    return { done, total: lagBehind(starts, goal), perSecond };
  }
}

export function describeBuild({ done, total, perSecond }: NonNullable<GenerationCut['build']>): string {
  const left = perSecond > 0 ? `, ${formatSeconds((total - done) / perSecond)} left` : '';
  return `${Math.floor((100 * done) / Math.max(1, total))}% of ${formatCount(total)} records, ${formatCount(perSecond)} a second${left}`;
}
