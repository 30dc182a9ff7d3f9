import type { Node, Overview } from '../../ops/overview.ts';
import type { Tone } from './dom.ts';
import { count } from './format.ts';

export interface Concern {
  readonly tone: 'warn' | 'bad';
  readonly subject: string;
  readonly text: string;
}

export function concernsOf({ kind, name, status, deadLetters = [] }: Node): Concern[] {
  if (!status) return [];
  const { state, note, slot, archived, generations = [] } = status;
  const concern = (tone: Concern['tone'], text: string): Concern => ({ tone, subject: `${kind} ${name}`, text });
  const isDown = state === 'failed' || state === 'dead';
  return [
    ...(state === 'running'
      ? []
      : [concern(isDown ? 'bad' : 'warn', `is ${state.replace('-', ' ')}${note ? `: ${note}` : ''}`)]),
    ...(state === 'running' && kind === 'index' && note && generations.every(({ build, problem }) => !build && !problem)
      ? [concern('warn', note)]
      : []),
    ...(slot?.warning ? [concern('warn', slot.warning)] : []),
    ...(archived?.lostOffsets
      ? [concern('bad', `lacks ${count(archived.lostOffsets)} offsets, which expired first`)]
      : []),
    ...(archived?.unreadable
      ? [concern('warn', `holds ${count(archived.unreadable)} records that are no events`)]
      : []),
    ...(deadLetters.length > 0 ? [concern('warn', 'has dead letters')] : []),
    ...generations.flatMap(({ generation, percent, problem }) =>
      problem ? concern(percent > 0 ? 'bad' : 'warn', `generation ${generation}: ${problem}`) : [],
    ),
  ];
}

export function allConcerns({ nodes, audits }: Overview): Concern[] {
  const failed = audits.filter(({ status }) => status === 'different');
  return [
    ...nodes.flatMap(concernsOf),
    ...failed.map(
      ({ layer, name, differing }): Concern => ({
        tone: 'bad',
        subject: `${layer} ${name}`,
        text: `differed in ${count(differing)} keys at its last audit`,
      }),
    ),
  ];
}

export function toneOf(concerns: readonly Concern[]): Tone {
  return concerns.some(({ tone }) => tone === 'bad') ? 'bad' : concerns.length > 0 ? 'warn' : 'good';
}
