import type { Node, Overview } from '../../ops/overview.ts';
import type { Tone } from './dom.ts';
import { count } from './format.ts';

export interface Problem {
  readonly tone: 'warn' | 'bad';
  readonly subject: string;
  readonly text: string;
}

export function problemsOf({ kind, name, status, deadLetters = [] }: Node): Problem[] {
  if (!status) return [];
  const { state, note, slot, archived, generations = [] } = status;
  const problemOf = (tone: Problem['tone'], text: string): Problem => ({ tone, subject: `${kind} ${name}`, text });
  const isDown = state === 'failed' || state === 'dead';
  return [
    ...(state === 'running'
      ? []
      : [problemOf(isDown ? 'bad' : 'warn', `is ${state.replace('-', ' ')}${note ? `: ${note}` : ''}`)]),
    ...(state === 'running' && kind === 'index' && note && generations.every(({ build, problem }) => !build && !problem)
      ? [problemOf('warn', note)]
      : []),
    ...(slot?.warning ? [problemOf('warn', slot.warning)] : []),
    ...(archived?.lostOffsets
      ? [problemOf('bad', `lacks ${count(archived.lostOffsets)} offsets, which expired first`)]
      : []),
    ...(archived?.unreadable
      ? [problemOf('warn', `holds ${count(archived.unreadable)} records that are no events`)]
      : []),
    ...(deadLetters.length > 0 ? [problemOf('warn', 'has dead letters')] : []),
    ...generations.flatMap(({ generation, percent, problem }) =>
      problem ? problemOf(percent > 0 ? 'bad' : 'warn', `generation ${generation}: ${problem}`) : [],
    ),
  ];
}

export function allProblems({ nodes, audits }: Overview): Problem[] {
  const failed = audits.filter(({ status }) => status === 'different');
  return [
    ...nodes.flatMap(problemsOf),
    ...failed.map(
      ({ layer, name, differing }): Problem => ({
        tone: 'bad',
        subject: `${layer} ${name}`,
        text: `differed in ${count(differing)} keys at its last audit`,
      }),
    ),
  ];
}

export function toneOf(problems: readonly Problem[]): Tone {
  return problems.some(({ tone }) => tone === 'bad') ? 'bad' : problems.length > 0 ? 'warn' : 'good';
}
