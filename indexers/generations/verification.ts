// Whether a generation is fit to serve: it holds what the log says, and answers what callers have been asking.
import { explain } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import { isoTime } from '../../base/time.ts';
import { executeSearch, executeSql } from '../../query/execute.ts';
import { QuerySample, type SampledQuery } from '../../query/query-sample.ts';
import { Select } from '../../query/select/select.ts';
import { compare, type Difference } from '../../store/compare.ts';
import type { Reject } from '../backends/backend.ts';
import type { IndexDependencies } from '../backends/backends.ts';
import { generationCopy } from './generation-copy.ts';
import type { Generation } from './generations.ts';

/** Of the documents that have not changed since `position`. */
export interface ContentCheck {
  readonly position: readonly (number | undefined)[];
  readonly count: number;
  readonly digest: string;
  readonly expectedCount: number;
  readonly expectedDigest: string;
  readonly changedSince: number;
  readonly differing: number;
  readonly differences: readonly Difference[];
  /** How many records have ever been set aside, and the newest of them. */
  readonly rejected: number;
  readonly rejects: readonly Reject[];
}

export interface Timing {
  readonly errors: number;
  readonly medianMs: number;
  readonly p95Ms: number;
}

export interface QueryCheck {
  readonly sampled: number;
  /** The live generation, on which they were run too. */
  readonly against: number;
  readonly own: Timing;
  readonly live: Timing;
  /** Those that only this generation could not answer. */
  readonly newErrors: number;
  /** The share of the top hits that both gave, from 0 to 1. */
  readonly overlap: number;
}

export interface Verification {
  readonly ok: boolean;
  readonly at: string;
  readonly problem?: string;
  readonly documents?: ContentCheck;
  readonly queries?: QueryCheck;
}

const DIFFERENCES_KEPT = 20;
const TOP_HITS = 10;

async function checkContent(
  dependencies: IndexDependencies,
  generation: Generation,
  signal: AbortSignal,
): Promise<ContentCheck> {
  const found = await compare(
    dependencies.context.log,
    generationCopy(dependencies, generation, signal),
    undefined,
    signal,
  );
  if (typeof found === 'string') throw new Error(found);
  const { position, held, logged, changedSince } = found.totals;
  const backend = await dependencies.backends.get(generation.definition.backend);
  const { rejected = 0, rejects = [] } = (await backend.checkpoint(generation)) ?? {};
  const hex = (digest: number): string => digest.toString(16).padStart(8, '0');
  return {
    position,
    count: held.count,
    digest: hex(held.digest),
    expectedCount: logged.count,
    expectedDigest: hex(logged.digest),
    changedSince,
    differing: found.differing,
    differences: found.differences
      .slice(0, DIFFERENCES_KEPT)
      .map(({ key, kind }) => ({ key: key.slice(0, 200), kind })),
    rejected,
    rejects,
  };
}

interface Attempt {
  readonly ms: number;
  readonly ids?: readonly string[];
  readonly error?: string;
}

function timingOf(attempts: readonly Attempt[]): Timing {
  const times = attempts.flatMap(({ ms, ids }) => (ids ? ms : [])).sort((a, b) => a - b);
  const at = (share: number): number => Math.round((times[Math.floor(times.length * share)] ?? 0) * 10) / 10;
  return { errors: attempts.length - times.length, medianMs: at(0.5), p95Ms: at(0.95) };
}

/** The ids of a search's first hits, or a query's first rows as text. */
async function topOf(
  { backends }: IndexDependencies,
  generation: Generation,
  query: SampledQuery,
  signal: AbortSignal,
): Promise<string[] | undefined> {
  if ('sql' in query) {
    const table = await executeSql(backends, generation, new Select(query.sql, query.params), undefined, signal);
    return table?.rows.slice(0, TOP_HITS).map((row) => JSON.stringify(row));
  }
  const result = await executeSearch(backends, generation, query.text, { ...query.options, limit: TOP_HITS }, signal);
  return result?.hits.map(({ id }) => id);
}

async function checkQueries(
  dependencies: IndexDependencies,
  generation: Generation,
  live: Generation,
  signal: AbortSignal,
) {
  const pairs: { own: Attempt; live: Attempt }[] = [];
  for (const query of await new QuerySample(dependencies.context, generation.index).read()) {
    const attempt = async (one: Generation): Promise<Attempt> => {
      signal.throwIfAborted();
      const startMs = performance.now();
      try {
        const ids = await topOf(dependencies, one, query, signal);
        return { ms: performance.now() - startMs, ids, error: 'it is not ready' };
      } catch (error) {
        return { ms: 0, error: explain(error) };
      }
    };
    pairs.push({ live: await attempt(live), own: await attempt(generation) });
  }
  const shares = pairs.flatMap(({ own: { ids: a }, live: { ids: b } }) => {
    if (!a || !b) return [];
    return a.length + b.length === 0 ? 1 : a.filter((id) => b.includes(id)).length / Math.max(a.length, b.length);
  });
  const failing = pairs.filter((pair) => pair.live.ids && !pair.own.ids);
  const queries: QueryCheck = {
    sampled: pairs.length,
    against: live.number,
    own: timingOf(pairs.map((pair) => pair.own)),
    live: timingOf(pairs.map((pair) => pair.live)),
    newErrors: failing.length,
    overlap: Math.round((1000 * shares.reduce((sum, share) => sum + share, 0)) / Math.max(1, shares.length)) / 1000,
  };
  return { queries, firstError: failing[0]?.own.error };
}

/** Never throws: a check that cannot be made has failed. */
export async function verify(
  dependencies: IndexDependencies,
  generation: Generation,
  live: Generation,
  signal: AbortSignal,
): Promise<Verification> {
  const at = isoTime(Date.now());
  try {
    const documents = await checkContent(dependencies, generation, signal);
    const { queries, firstError } =
      generation === live ? {} : await checkQueries(dependencies, generation, live, signal);
    const problems = [
      documents.differing > 0 && `${formatCount(documents.differing)} of its documents differ from the log`,
      firstError &&
        `${queries!.newErrors} of ${queries!.sampled} recent queries fail on it: ${firstError.replace(/\.$/, '')}`,
    ];
    const problem = problems.filter(Boolean).join('; ') || undefined;
    return { ok: !problem, at, problem, documents, queries };
  } catch (error) {
    return { ok: false, at, problem: `it could not be checked: ${explain(error).replace(/\.$/, '')}` };
  }
}
