import { type ReplayCounts, replayRange } from '../archive/replay.ts';
import { EvertError } from '../base/errors.ts';
import { FOREVER_MS } from '../base/time.ts';
import { parseTimeMs } from '../schema/instants.ts';
import type { Services } from './services.ts';

/** A date, a time with its zone, or milliseconds since 1970. */
type Time = Date | string | number;

export interface ReplayOptions {
  /** The stream that takes the events. By default, it is the one that was archived. */
  readonly into?: string;
  readonly from?: Time;
  /** Events at this very time are not included. */
  readonly until?: Time;
  readonly signal?: AbortSignal;
}

export interface ReplayOutcome extends ReplayCounts {
  readonly stream: string;
}

function timeOf(name: string, time: Time): number {
  const timeMs = parseTimeMs(String(time.valueOf()).trim());
  if (typeof timeMs === 'number') return timeMs;
  throw new EvertError('BAD_USAGE', `${name} ${timeMs}`, 'Correct it.');
}

/** Feeds an archive's events of a time range into a stream, with the times and the ids that they had. */
export async function replay(
  { deployment, producer }: Services,
  name: string | undefined,
  { into, from = 0, until, signal = new AbortController().signal }: ReplayOptions = {},
): Promise<ReplayOutcome> {
  const archive = deployment.config.archives.namedOrOnly(name);
  const range = { fromMs: timeOf('from', from), untilMs: until === undefined ? FOREVER_MS : timeOf('until', until) };
  if (range.fromMs >= range.untilMs)
    throw new EvertError('BAD_USAGE', 'until is not later than from', 'The range does not include its end.');
  if (into === undefined && (archive.from.kind !== 'stream' || archive.from.external)) {
    const problem = `${archive.from.name}, which archive ${archive.name} holds, cannot be written to`;
    throw new EvertError('BAD_USAGE', problem, 'Declare a stream for the events, and name it with --into.');
  }
  const stream = producer.streamNamed(into ?? archive.from.name);
  const counts = await replayRange(deployment.context, archive, await producer.encoderFor(stream), range, signal);
  return { stream: stream.name, ...counts };
}
