// A user's program, for what a comparison of types leaves out: the type parameters of steps, and EvertError as a class.
// It is compiled against the release and against today's code.
import { derive, EvertError, enrich, filter, fold, type Step, type StepContext } from 'evert';

type View = { viewerId: string | null; source: string };
type Greeting = { text: string };
type Tally = { views: number };

function count({ store, lookup }: StepContext<number>): number {
  const views: number = (store.get('views') ?? lookup<Tally>('tallies', 1)?.views ?? 0) + 1;
  store.set('views', views);
  return views;
}

export const steps: Step = [
  filter((event) => event.anything === 1),
  filter<View, number>((view, context) => view.viewerId !== null && count(context) > 1),
  enrich<View, number>(({ source }) => (source === '' ? { source: 'direct', more: 1 } : undefined)),
  derive<View, number, Greeting>(({ source }) => [{ text: source }], { onTimer: (name) => ({ text: name }) }),
  fold<View, Tally, number>((row, _view, context) => ({ views: (row?.views ?? 0) + count(context) }), {
    onTimer: (row, name) => (name === 'reset' ? null : row),
  }),
];

export const unreachable: Error = new EvertError('BACKEND_UNREACHABLE', 'no answer', 'Start it.', { cause: 1 });
export const fixOf = (error: unknown): string | undefined => (error instanceof EvertError ? error.fix : undefined);
