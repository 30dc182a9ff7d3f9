// Finds the problems that the console lists, and the color that they give to a part.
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
  const problems: Problem[] = [];
  const add = (tone: Problem['tone'], text: string): void => {
    problems.push({ tone, subject: `${kind} ${name}`, text });
  };
  if (state !== 'running') {
    const isDown = state === 'failed' || state === 'dead';
    add(isDown ? 'bad' : 'warn', `is ${state.replace('-', ' ')}${note ? `: ${note}` : ''}`);
  } else if (kind === 'index' && note && generations.every(({ build, problem }) => !build && !problem)) {
    add('warn', note);
  }
  if (slot?.warning) add('warn', slot.warning);
  if (archived?.lostOffsets) add('bad', `lacks ${count(archived.lostOffsets)} offsets, which expired first`);
  if (archived?.unreadable) add('warn', `holds ${count(archived.unreadable)} records that are no events`);
  if (deadLetters.length > 0) add('warn', 'has dead letters');
  for (const { generation, percent, problem } of generations)
    if (problem) add(percent > 0 ? 'bad' : 'warn', `generation ${generation}: ${problem}`);
  return problems;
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
  if (problems.some(({ tone }) => tone === 'bad')) return 'bad';
  return problems.length > 0 ? 'warn' : 'good';
}
