import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { MINUTE_MS } from '../../base/time.ts';

// A pause takes no real time here. It only moves the clock.
const clock = { nowMs: 0, pauses: [] };
vi.doMock('../../base/time.ts', async (original) => ({
  ...(await original()),
  pause: async (ms) => {
    clock.pauses.push(ms);
    clock.nowMs += ms;
  },
}));

// The quick files share their modules, so this one loads its own copies and discards them afterwards.
vi.resetModules();
const { EvertError } = await import('../../base/errors.ts');
const { keepTrying, retry } = await import('../../base/retry.ts');
vi.doUnmock('../../base/time.ts');
vi.resetModules();

beforeEach(() => {
  clock.nowMs = 0;
  clock.pauses = [];
  const now = vi.spyOn(Date, 'now').mockImplementation(() => clock.nowMs);
  return () => now.mockRestore();
});

const OUTAGE = new EvertError('LOG_UNREACHABLE', 'no broker answers', 'Check the brokers.');
const REFUSAL = new EvertError('LOG_REFUSED', 'the broker refuses', 'Check the ACLs.');
const DELAYS = { firstDelayMs: 10, delayMsMax: 50 };
const isRetriable = (error) => error === OUTAGE;
const alwaysFailing = () => vi.fn().mockRejectedValue(OUTAGE);

test('the delay doubles up to its cap, and the last attempt throws without a wait', async () => {
  const attempt = alwaysFailing();
  const onRetry = vi.fn();
  await expect(retry(attempt, { ...DELAYS, attemptsMax: 6 }, { isRetriable, onRetry })).rejects.toBe(OUTAGE);
  expect(attempt).toHaveBeenCalledTimes(6);
  expect(onRetry).toHaveBeenCalledTimes(5);
  expect(clock.pauses).toEqual([10, 20, 40, 50, 50]);
});

test('a limit of time ends the retries at the first failure after it', async () => {
  await expect(retry(alwaysFailing(), { ...DELAYS, forMs: 100 }, { isRetriable })).rejects.toBe(OUTAGE);
  expect(clock.pauses).toEqual([10, 20, 40, 50]);
});

test('a success, an error that is not retriable, and an abort each end the retries', async () => {
  const policy = { ...DELAYS, attemptsMax: 100 };
  const failingOnce = () => vi.fn().mockRejectedValueOnce(OUTAGE);
  expect(await retry(failingOnce().mockResolvedValue('done'), policy, { isRetriable })).toBe('done');
  await expect(retry(failingOnce().mockRejectedValue(REFUSAL), policy, { isRetriable })).rejects.toBe(REFUSAL);
  await expect(retry(alwaysFailing(), policy, { isRetriable, signal: AbortSignal.abort() })).rejects.toBe(OUTAGE);
  expect(clock.pauses).toEqual([10, 10]);
});

test('jitter waits for a random fraction of each delay', async () => {
  const random = vi.spyOn(Math, 'random').mockReturnValue(0.5);
  onTestFinished(() => random.mockRestore());
  const policy = { ...DELAYS, attemptsMax: 4, jitter: true };
  await expect(retry(alwaysFailing(), policy, { isRetriable })).rejects.toBe(OUTAGE);
  expect(clock.pauses).toEqual([5, 10, 20]);
});

test('a caller can keep the delay short', async () => {
  const options = { isRetriable, onRetry: (_, backoff) => backoff.shortenTo(15) };
  await expect(retry(alwaysFailing(), { ...DELAYS, attemptsMax: 4 }, options)).rejects.toBe(OUTAGE);
  expect(clock.pauses).toEqual([10, 15, 15]);
});

test('long work is given up after ten minutes of failures, counted from the end of its last healthy run', async () => {
  let runs = 0;
  let healthyUntilMs: number | undefined;
  const run = async () => {
    if (++runs === 3) {
      clock.nowMs += 30 * MINUTE_MS;
      healthyUntilMs = clock.nowMs;
    }
    throw OUTAGE;
  };
  await expect(keepTrying(run, new AbortController().signal, () => undefined)).rejects.toBe(OUTAGE);
  expect(clock.pauses.slice(0, 9)).toEqual([200, 400, 200, 400, 800, 1600, 3200, 5000, 5000]);
  expect(Math.floor((clock.nowMs - healthyUntilMs) / MINUTE_MS)).toBe(10);
});

test('long work that is being stopped ends quietly after a transient failure, but not after another', async () => {
  const onRetry = vi.fn();
  const stopAndThrow = (error) => {
    const stop = new AbortController();
    const run = async () => {
      stop.abort();
      throw error;
    };
    return keepTrying(run, stop.signal, onRetry);
  };
  await expect(stopAndThrow(OUTAGE)).resolves.toBeUndefined();
  await expect(stopAndThrow(REFUSAL)).rejects.toBe(REFUSAL);
  expect(onRetry).not.toHaveBeenCalled();
});
