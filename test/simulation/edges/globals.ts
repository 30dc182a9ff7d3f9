// Replaces the timers, the clocks and `Math.random` for the whole of this Node process.
import { world } from './current-world.ts';

class Timer {
  event;

  constructor(run, delayMs, repeats) {
    const { clock } = world;
    const fire = () => {
      if (repeats) arm();
      run();
    };
    const arm = () => {
      this.event = clock.after(Math.max(1, delayMs), clock.current, fire);
    };
    arm();
  }

  unref() {
    return this;
  }
}

function clear(timer) {
  if (timer) timer.event.run = undefined;
}

export function replaceGlobals() {
  Object.assign(globalThis, {
    setTimeout: (run, delayMs) => new Timer(run, delayMs, false),
    setInterval: (run, delayMs) => new Timer(run, delayMs, true),
    clearTimeout: clear,
    clearInterval: clear,
  });
  Date.now = () => Math.floor(world.clock.nowMs);
  performance.now = () => world.clock.elapsedMs;
  Math.random = () => world.clock.random();
  // Node's own version would keep a killed process's listeners, and with them its whole world.
  AbortSignal.any = (signals) => {
    const controller = new AbortController();
    for (const signal of signals) {
      if (signal.aborted) controller.abort(signal.reason);
      signal.addEventListener('abort', () => controller.abort(signal.reason));
    }
    return controller.signal;
  };
  AbortSignal.timeout = (delayMs) => {
    const controller = new AbortController();
    setTimeout(() => controller.abort(), delayMs);
    return controller.signal;
  };
}
