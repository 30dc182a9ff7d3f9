// Decides what each `evert index` command may do to an index in a given state.
import { isDeepStrictEqual } from 'node:util';
import { EvertError } from '../../base/errors.ts';
import type { Definition } from '../feed/definition.ts';
import type { Generation, IndexState, Intent } from './generations.ts';

/** Each generation follows the log and keeps a whole copy, so their cost adds up. */
const GENERATIONS_MAX = 8;

export function refuse(problem: string, fix: string): never {
  throw new EvertError('INDEX_REFUSED', problem, fix);
}

function numbered(index: string, { generations }: IndexState, number: number): Generation {
  const numbers = generations.map((generation) => generation.number).join(', ');
  return (
    generations.find((generation) => generation.number === number) ??
    refuse(`index ${index} has no generation ${number}`, numbers ? `It has ${numbers}.` : 'Run `evert run` first.')
  );
}

/**
 * Gives the generation that is already being built to this definition, so that a repeated rebuild only waits for it.
 * Gives undefined if a new one may be created, and refuses otherwise.
 */
export function rebuildUnderWay(
  index: string,
  state: IndexState,
  definition: Definition,
  source: string,
): Generation | undefined {
  const building = state.generations.find((generation) => !generation.isBuilt && generation !== state.live);
  if (building && building.source === source && isDeepStrictEqual(building.definition, definition)) return building;
  if (building) {
    const fix = `Wait for it, or run \`evert index drop ${index} --generation ${building.number}\`.`;
    refuse(`generation ${building.number} of ${index} is still being built, to another definition`, fix);
  }
  if (state.generations.length < GENERATIONS_MAX) return undefined;
  return refuse(`index ${index} has ${GENERATIONS_MAX} generations, which is the limit`, 'Drop one of them.');
}

/** Gives the generation with this number, or the newest if no number is given. */
export function chooseGeneration(index: string, state: IndexState, number: number | undefined): Generation {
  if (number !== undefined) return numbered(index, state, number);
  return state.generations.at(-1) ?? refuse(`index ${index} has no generation yet`, 'Run `evert run` first.');
}

/** Whether queries already go where the intent would send them. */
export function isMet({ live, trial }: IndexState, { id, percent }: Intent): boolean {
  if (id === live?.id || percent === 0) return trial === undefined;
  return trial?.generation.id === id && trial.percent === percent;
}

/** Whether the intent should be recorded. It is false if the same one is under way, and refuses if another is. */
export function shouldRecordIntent(index: string, state: IndexState, { id, percent }: Intent): boolean {
  const { intent, generations } = state;
  if (!generations.some((generation) => generation.id === id))
    refuse(`the generation of ${index} was dropped meanwhile`, 'Rebuild.');
  if (intent && (intent.id !== id || intent.percent !== percent))
    refuse(`another ${intent.action} of ${index} is under way`, 'Look at `evert index list`, and try again.');
  return !intent;
}

export function rollbackTarget(index: string, { fallback }: IndexState): Generation {
  const fix = 'A rollback needs a cutover, and the generation that was live before it.';
  return fallback ?? refuse(`index ${index} has no generation to go back to`, fix);
}

export function dropTarget(index: string, state: IndexState, number: number | undefined): Generation {
  const spare = state.generations.filter((generation) => generation !== state.live);
  if (number === undefined && spare.length > 1) {
    const numbers = spare.map((generation) => generation.number).join(', ');
    refuse(`generations ${numbers} of ${index} could each be dropped`, 'Choose one with --generation.');
  }
  const target = number === undefined ? spare[0] : numbered(index, state, number);
  if (target && (target === state.trial?.generation || target.id === state.intent?.id))
    refuse(`generation ${target.number} of ${index} gets a share of the queries`, 'Roll back first.');
  if (target && target !== state.live) return target;
  return refuse(`the live generation of ${index} cannot be dropped`, 'Cut over to another one first.');
}
