// A ready-made step. It uses nothing that users' steps could not.
import { z } from 'zod';
import { durationMs } from './duration.ts';
import { derive, type Fields, filter, type Step, type StepContext } from './step.ts';

export interface PairOptions {
  /** The field that holds `X.started` or `X.stopped`. `type` by default. */
  readonly field?: string;
  /** The field for the milliseconds between the two. `durationMs` by default. */
  readonly into?: string;
  /** How long either event waits for the other, as the config writes a duration. `1d` by default. */
  readonly timeout?: string;
}

const OPTIONS = z.strictObject({
  field: z.string().default('type'),
  into: z.string().default('durationMs'),
  timeout: z.string().default('1d').transform(durationMs),
});

/** An event that waits for its partner. It is stored as JSON, so its keys must stay. */
interface Half {
  readonly isStart: boolean;
  readonly time: number;
  readonly event: Fields;
}

/** Makes one event `X` of an `X.started` and an `X.stopped`, in whichever order they come. */
export function pairEvents(options: PairOptions = {}): Step {
  const { field, into, timeout: timeoutMs } = OPTIONS.parse(options);
  const split = (event: Fields): string[] | null => /^(.+)\.(started|stopped)$/s.exec(event[field]);

  /** Stores the waiting events, which are in the order of time, and sets a timer for the earliest. */
  const keep = (name: string, waiting: Half[], { store, setTimer, clearTimer }: StepContext<Half[]>): void => {
    if (waiting[0]) {
      store.set(name, waiting);
      setTimer(waiting[0].time + timeoutMs, name);
    } else {
      store.delete(name);
      clearTimer(name);
    }
  };

  const pair = (event: Fields, context: StepContext<Half[]>): Fields | undefined => {
    if (!(field in event)) throw new Error(`the event has no field "${field}"`);
    const [, name, ending] = split(event) ?? [];
    if (name === undefined) return undefined;
    const own: Half = { isStart: ending === 'started', time: context.time, event };
    const waiting = context.store.get(name) ?? [];
    const fits = (start: Half, stop: Half): boolean =>
      start.isStart && !stop.isStart && stop.time >= start.time && stop.time < start.time + timeoutMs;
    const other = own.isStart ? waiting.find((half) => fits(own, half)) : waiting.findLast((half) => fits(half, own));
    const left = other ? waiting.filter((half) => half !== other) : [...waiting, own].sort((a, b) => a.time - b.time);
    keep(name, left, context);
    if (!other) return undefined;
    const start = own.isStart ? own : other;
    const stop = own.isStart ? other : own;
    const given = Object.entries(stop.event).filter(([, value]) => value !== null);
    return { ...start.event, ...Object.fromEntries(given), [field]: name, [into]: stop.time - start.time };
  };

  const onTimer = (name: string, context: StepContext<Half[]>): Fields[] => {
    const waiting = context.store.get(name) ?? [];
    const isOver = ({ time }: Half): boolean => time + timeoutMs <= context.time;
    keep(
      name,
      waiting.filter((half) => !isOver(half)),
      context,
    );
    return waiting.filter(isOver).map(({ event }) => ({ ...event, [field]: `${event[field]}.unpaired` }));
  };

  return [derive(pair, { onTimer }), filter((event) => split(event) === null)];
}
