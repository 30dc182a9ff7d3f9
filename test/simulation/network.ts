// Every call that leaves a process is a step, at which a fault may strike.
import { between, chance, pick, spread } from './random.ts';

export const STEP_FAULTS = [
  'kill before',
  'kill after',
  'freeze before',
  'freeze after',
  'stall',
  'lose request',
  'lose reply',
];
const WINDOW_MS = 1500;

/** How long a freeze or a stall lasts, unless the scenario says otherwise. */
const DEFAULT_FOR_MS = [200, 6000];

export class Network {
  /**
   * The faults that may strike at present. Each entry has a pattern for the names of its `steps`, the `kinds` to pick
   * from, and a `share`, which is the chance of a fault the first time in a window that such a step is taken.
   */
  faults = [];
  /** How often each step has been taken in this window. That divides its chance, or polls would draw most faults. */
  private readonly taken = new Map();
  private windowEndMs = 0;

  constructor(
    private readonly world,
    private readonly latencyMs,
  ) {}

  delayMs() {
    return this.latencyMs * (chance(0.03) ? spread(2, 40) : 0.2 + Math.random());
  }

  /**
   * Runs `work` at the other end, and gives its outcome to the caller.
   * `lost` makes the error for a request or reply that is lost. Without it the call is local, and dies with its caller.
   */
  request(step, work, lost = undefined) {
    const { clock } = this.world;
    const caller = clock.current;
    return new Promise((resolve, reject) => {
      const answer = (settle) => (outcome) => clock.after(this.delayMs(), caller, () => settle(outcome));
      const answerLost = () => answer(reject)(lost());
      const serve = (isReplyLost) => {
        if (!lost && !caller.isAlive) return;
        if (clock.onLine) clock.trace(step, caller);
        const succeed = isReplyLost ? answerLost : answer(resolve);
        const fail = isReplyLost ? answerLost : answer(reject);
        try {
          const result = work(caller);
          if (result instanceof Promise) result.then(succeed, fail);
          else succeed(result);
        } catch (error) {
          fail(error);
        }
      };
      clock.after(this.delayMs(), clock.outside, () => {
        const fault = this.faultAt(step, caller, lost);
        if (!fault) return serve(false);
        const { kind, forMs } = fault;
        if (kind.startsWith('freeze')) clock.freeze(caller, forMs);
        if (kind === 'stall' || kind === 'freeze before') clock.after(forMs, clock.outside, () => serve(false));
        else if (kind === 'lose request') answerLost();
        else if (kind !== 'kill before') serve(kind === 'lose reply');
        if (kind.startsWith('kill')) this.world.crash(caller);
      });
    });
  }

  private faultAt(step, caller, lost) {
    const { clock, coverage } = this.world;
    if (this.faults.length === 0 || !caller.isAlive) return undefined;
    if (clock.nowMs > this.windowEndMs) {
      this.windowEndMs = clock.nowMs + WINDOW_MS;
      this.taken.clear();
    }
    const count = (this.taken.get(step) ?? 0) + 1;
    this.taken.set(step, count);
    if (count === 1) coverage.killsByStep[step] ??= 0;
    const fault = this.faults.find(({ share, steps }) => chance(share / count) && step.match(steps));
    if (!fault) return undefined;
    const kind = pick(fault.kinds);
    if (!lost && kind.startsWith('lose')) return undefined;
    if (kind.startsWith('kill')) coverage.killsByStep[step]++;
    this.world.recordFault(kind, step, caller);
    return { kind, forMs: between(...(fault.forMs ?? DEFAULT_FOR_MS)) };
  }
}
