import { isTransient } from './errors.ts';
import { MINUTE_MS, pause, SECOND_MS } from './time.ts';

const RETRY_FOR_MS = 10 * MINUTE_MS;
const BACKOFF_MS_MAX = 5 * SECOND_MS;
/** Longer than any one attempt can take to fail, so a part that has run this long has worked. */
const HEALTHY_AFTER_MS = 2 * MINUTE_MS;

/** Runs long work until `stop` aborts, and starts it again after failures that can pass. */
export async function keepTrying(
  run: () => Promise<void>,
  stop: AbortSignal,
  onRetry: (error: unknown) => void,
): Promise<void> {
  for (let failures = 0, failingSinceMs = 0; !stop.aborted; failures++) {
    const startedAtMs = Date.now();
    try {
      return await run();
    } catch (error) {
      if (Date.now() - startedAtMs > HEALTHY_AFTER_MS) failures = 0;
      if (failures === 0) failingSinceMs = Date.now();
      if (!isTransient(error) || Date.now() - failingSinceMs > RETRY_FOR_MS) throw error;
      if (!stop.aborted) onRetry(error);
      await pause(Math.min(BACKOFF_MS_MAX, 200 * 2 ** failures), stop);
    }
  }
}
