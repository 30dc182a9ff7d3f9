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

export class Network {
  /** `share` is the chance of a fault, the first time in a window that a step which matches `focus` is taken. */
  faults;
  /** Polls would draw nearly all of the faults, so a step that is taken often is struck less often. */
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
      const serve = (isReplyLost) => {
        if (!lost && !caller.isAlive) return;
        if (clock.onLine) clock.trace(step, caller);
        const [succeed, fail] = isReplyLost
          ? Array(2).fill(() => answer(reject)(lost()))
          : [resolve, reject].map(answer);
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
        const forMs = between(200, 6000);
        if (fault.startsWith('freeze')) clock.freeze(caller, forMs);
        if (fault === 'stall' || fault === 'freeze before') clock.after(forMs, clock.outside, () => serve(false));
        else if (fault === 'lose request') answer(reject)(lost());
        else if (fault !== 'kill before') serve(fault === 'lose reply');
        if (fault.startsWith('kill')) this.world.crash(caller);
      });
    });
  }

  private faultAt(step, caller, lost) {
    const { clock, coverage } = this.world;
    if (!this.faults || !caller.isAlive) return undefined;
    const { share, focus, kinds } = this.faults;
    if (clock.nowMs > this.windowEndMs) {
      this.windowEndMs = clock.nowMs + WINDOW_MS;
      this.taken.clear();
    }
    const count = (this.taken.get(step) ?? 0) + 1;
    this.taken.set(step, count);
    if (count === 1) coverage.steps[step] ??= 0;
    if (!chance(share / count) || !step.match(focus)) return undefined;
    const fault = pick(kinds);
    if (!lost && fault.startsWith('lose')) return undefined;
    if (fault.startsWith('kill')) coverage.steps[step]++;
    this.world.note(fault, step, caller);
    return fault;
  }
}
