// The state of a whole deployment: one list of problems, which the command, the routes, the metrics and the console show.

import { formatCount } from '../base/format.ts';
import { causeOf, type Problem } from '../base/problem.ts';
import { Semaphore } from '../base/semaphore.ts';
import { pause, SECOND_MS } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import type { Deployment } from '../pipeline/deployment.ts';
import { consequenceOf, lostOffsets, slotProblems } from '../pipeline/health/causes.ts';
import { ConfigDrift } from '../pipeline/health/config-drift.ts';
import { CurrentConfig } from '../pipeline/health/current-config.ts';
import { type Freshness, stalenessSeconds } from '../pipeline/health/freshness.ts';
import { LogView, unlessRefused } from '../pipeline/health/log-view.ts';
import { findProblems, type Observed } from '../pipeline/health/problems.ts';
import { type ListedPart, partKindOf } from '../pipeline/kinds.ts';
import type { PartStatus } from '../pipeline/part-status.ts';
import { isUsable, listParts } from '../pipeline/parts.ts';
import { type AuditResult, AuditResults } from './audit/results.ts';
import { auditProblems } from './status-audits.ts';

export interface Status {
  /** Whether there is no problem. */
  readonly ok: boolean;
  /** Root causes come first. */
  readonly problems: Problem[];
  readonly parts: PartStatus[];
}

const PARTS_AT_ONCE = 8;
/** A reading is shared for four times as long as it took, so that polls take at most a fifth of the time. */
const SHARED_FOR = { factor: 4, leastMs: 250, mostMs: 5 * SECOND_MS };
const WATCH_EVERY_MS = 250;

export class StatusMonitor {
  readonly config: CurrentConfig;
  private sources: ReadonlyMap<string, Freshness> = new Map();
  private readonly view: LogView;
  private readonly drift: ConfigDrift;
  private readonly audits: AuditResults;
  private queue: Promise<unknown> = Promise.resolve();
  private shared: { readonly reading: Promise<Status>; untilMs: number } | undefined;
  private last: { readonly parts: readonly PartStatus[]; readonly atMs: number } = { parts: [], atMs: 0 };

  constructor(private readonly deployment: Deployment) {
    this.view = new LogView(deployment);
    this.drift = new ConfigDrift(this.view);
    this.config = new CurrentConfig(deployment.config);
    this.audits = new AuditResults(deployment.context);
  }

  /** Reads the status now, and throws if the log cannot be read. */
  read(): Promise<Status> {
    this.view.slots.forget();
    return this.enqueue();
  }

  /** For a server, which is asked often. Callers share a recent reading, and a log that does not answer is a problem. */
  async poll(): Promise<Status> {
    const answered = new AbortController();
    try {
      return await Promise.race([this.share(), this.watchForSilence(answered.signal)]);
    } catch (error) {
      return this.withoutLog({ name: 'log', ...causeOf(error) });
    } finally {
      answered.abort();
    }
  }

  /** The staleness of a table or a stream, going by the last reading. One that is itself the source has none. */
  stalenessOf(source: string): number | null | undefined {
    const freshness = this.sources.get(source);
    return freshness && freshness.matchedAtMs < Infinity ? stalenessSeconds(freshness, Date.now()) : undefined;
  }

  close(): void {
    this.view.close();
  }

  private share(): Promise<Status> {
    if (this.shared && Date.now() < this.shared.untilMs) return this.shared.reading;
    const startedAtMs = Date.now();
    const reading = this.enqueue().finally(() => {
      const { factor, leastMs, mostMs } = SHARED_FOR;
      shared.untilMs = Date.now() + Math.min(mostMs, Math.max(leastMs, factor * (Date.now() - startedAtMs)));
    });
    const shared = { reading, untilMs: Infinity };
    this.shared = shared;
    return reading;
  }

  /** A large deployment may take long to read, so only a reading that makes no headway is given up. */
  private async watchForSilence(answered: AbortSignal): Promise<Status> {
    do await pause(WATCH_EVERY_MS, answered);
    while (!answered.aborted && Date.now() - this.view.answeredAtMs < tuning.statusSilenceMs);
    return this.withoutLog({
      name: 'log',
      code: 'LOG_UNREACHABLE',
      message: `the log has not answered for ${formatCount(tuning.statusSilenceMs)} ms, so no output is known to be fresh`,
      fix: 'Bring the log back. Every part then goes on by itself.',
    });
  }

  /** The parts are as they were last seen, and have aged since. */
  private withoutLog(problem: Problem): Status {
    const ageSeconds = (Date.now() - this.last.atMs) / SECOND_MS;
    const aged = <Output extends { readonly stalenessSeconds?: number | null }>(output: Output): Output => ({
      ...output,
      stalenessSeconds: typeof output.stalenessSeconds === 'number' ? output.stalenessSeconds + ageSeconds : null,
    });
    const parts = this.last.parts.map((part) => ({ ...aged(part), generations: part.generations?.map(aged) }));
    const names = new Set(listParts(this.deployment.config).map(({ name }) => name));
    const consequences = [...names].map((name) => consequenceOf(name, problem, 'stale'));
    return { ok: false, problems: [problem, ...consequences], parts };
  }

  private enqueue(): Promise<Status> {
    const reading = this.queue.then(() => this.readNow());
    this.queue = reading.catch(() => undefined);
    return reading;
  }

  private async readNow(): Promise<Status> {
    const { config, problems: ofConfig } = this.config.read();
    await this.view.renew();
    const audits = await unlessRefused(this.audits.read(), []);
    const turns = new Semaphore(PARTS_AT_ONCE);
    const observe = async (part: ListedPart): Promise<Observed> => {
      await turns.acquire(new AbortController().signal);
      return this.observe(part, audits).finally(() => turns.release());
    };
    const observing = listParts(config).map(observe);
    // No part of a reading that has failed may overlap with the next.
    await Promise.allSettled(observing);
    const { problems: found, parts, sources } = await findProblems(this.view, config, await Promise.all(observing));
    const others = [...ofConfig, ...(await this.drift.strays(config)), ...parts.flatMap(slotProblems)];
    const problems = [...found.filter(({ root }) => !root), ...others, ...found.filter(({ root }) => root)];
    this.sources = sources;
    this.last = { parts, atMs: Date.now() };
    return { ok: problems.length === 0, problems, parts };
  }

  private async observe(part: ListedPart, audits: readonly AuditResult[]): Promise<Observed> {
    const status = await partKindOf(part).status(part, this.view);
    if (!isUsable(part)) return { part, status, faults: [] };
    const faults = [...lostOffsets(part, status), ...auditProblems(part, status, audits)];
    return { part, status, faults, drift: await this.drift.of(part, status) };
  }
}
