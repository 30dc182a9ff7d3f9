// Stands in for node:timers/promises.
import { world } from './current-world.ts';

export function setTimeout(delayMs, value, { signal } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => {
      clearTimeout(timer);
      reject(signal.reason);
    };
    const timer = globalThis.setTimeout(() => {
      signal?.removeEventListener('abort', abort);
      resolve(value);
    }, delayMs);
    signal?.addEventListener('abort', abort);
  });
}

export function setImmediate() {
  return new Promise((resolve) => world.clock.after(0.01, world.clock.current, resolve));
}
