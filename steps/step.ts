// The functions and types with which users write steps.

/** An event or a row as plain JSON: longs and decimals are strings, and times ISO 8601. */
// biome-ignore lint/suspicious/noExplicitAny: the default for those who do not type their events
export type Fields = Record<string, any>;

/** The state of one step for the event's values of `by`. Values are kept as JSON. */
export interface Store<State> {
  get(key: string): State | undefined;
  set(key: string, value: State): void;
  delete(key: string): void;
}

export interface StepContext<State = unknown> {
  /** The time of the event or the timer, in milliseconds since 1970. */
  readonly time: number;
  readonly store: Store<State>;
  /** Has `onTimer` called once event time reaches `time`. It replaces the step's timer of that name. */
  setTimer(time: number, name?: string): void;
  clearTimer(name?: string): void;
  /** The row of one of the `tables` as it was at this time. */
  lookup<Row = Fields>(table: string, ...key: readonly (string | number | null)[]): Row | undefined;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a function may simply not return
type OrNothing<Result> = Result | undefined | void;
type Derived<Event> = OrNothing<Event | readonly Event[]>;

export interface Timers<State, Event> {
  /** The events that it returns pass through the steps from the first. */
  onTimer?(name: string, context: StepContext<State>): Derived<Event>;
}

export interface SingleStep {
  readonly kind: 'filter' | 'enrich' | 'derive' | 'fold';
  readonly onEvent: (...args: never[]) => unknown;
  readonly onTimer?: (...args: never[]) => unknown;
}

/** A list of steps is a step. */
export type Step = SingleStep | readonly Step[];

/** Keeps the events for which the function gives true. */
export function filter<Event = Fields, State = unknown>(
  onEvent: (event: Event, context: StepContext<State>) => boolean,
  { onTimer }: Timers<State, Event> = {},
): Step {
  return { kind: 'filter', onEvent, onTimer };
}

/** Sets the fields that the function returns. Returning nothing leaves the event as it is. */
export function enrich<Event = Fields, State = unknown>(
  onEvent: (event: Event, context: StepContext<State>) => OrNothing<Partial<Event> & Fields>,
  { onTimer }: Timers<State, Event> = {},
): Step {
  return { kind: 'enrich', onEvent, onTimer };
}

/** The event goes on, and those that the function returns pass through the steps from the first. */
export function derive<Event = Fields, State = unknown, New = Event>(
  onEvent: (event: Event, context: StepContext<State>) => Derived<New>,
  { onTimer }: Timers<State, New> = {},
): Step {
  return { kind: 'derive', onEvent, onTimer };
}

/** Makes an entity's row from its events. Returning null deletes the row, and returning nothing leaves it as it is. */
export function fold<Event = Fields, Row = Fields, State = unknown>(
  onEvent: (row: Row | undefined, event: Event, context: StepContext<State>) => OrNothing<Row | null>,
  {
    onTimer,
  }: { onTimer?(row: Row | undefined, name: string, context: StepContext<State>): OrNothing<Row | null> } = {},
): Step {
  return { kind: 'fold', onEvent, onTimer };
}
