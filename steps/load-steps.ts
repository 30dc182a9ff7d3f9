// Finds the steps that a config names, in the user's module or among the ready-made ones.
import { existsSync } from 'node:fs';
import { isAsyncFunction } from 'node:util/types';
import { ZodError } from 'zod';
import { messageOf } from '../base/errors.ts';
import { matchName, suggest } from '../base/nearest.ts';
import type { StepsConfig } from '../config/config.ts';
import type { Place } from '../config/place.ts';
import { displayPath } from '../config/read-file.ts';
import * as api from './api.ts';
import type { SingleStep } from './step.ts';

export interface NamedStep extends SingleStep {
  /** The name of the innermost export that holds the step. Its state is stored under this name. */
  readonly name: string;
  /** Its place among all the steps, from 0. */
  readonly number: number;
}

export type StepName = Pick<NamedStep, 'name' | 'kind'>;

const STEPS_MAX = 1000;
const KINDS: readonly unknown[] = ['filter', 'enrich', 'derive', 'fold'];
const loaded = new WeakMap<StepsConfig, Promise<NamedStep[]>>();

async function importModule(path: string | undefined, place: Place): Promise<Record<string, unknown>> {
  if (path === undefined) return {};
  if (!existsSync(path)) throw place.error(`there is no file ${displayPath(path)}`, 'Paths are relative to this file.');
  const { createJiti } = await import('jiti');
  // The module's imports from 'evert' resolve to the running Evert, so the user's folder need not have it installed.
  const options = { virtualModules: { evert: api }, fsCache: false, moduleCache: false, interopDefault: false };
  return createJiti(import.meta.url, options)
    .import<Record<string, unknown>>(path)
    .catch((error: unknown) => {
      throw place.error(
        `${displayPath(path)} cannot be loaded: ${messageOf(error).replace(/\s+/g, ' ')}`,
        'Correct it.',
      );
    });
}

/** An export is either a step, or a function that makes one from options. */
function instantiate(name: string, found: unknown, options: unknown, place: Place): unknown {
  if (typeof found !== 'function') {
    if (options !== undefined) throw place.error(`${name} takes no options`, 'Export a function that makes the step.');
    return found;
  }
  if (isAsyncFunction(found)) throw place.error(`${name} is async`, 'Await what it needs at the top of the module.');
  try {
    return found(options ?? {}, { directory: place.file.directory });
  } catch (error) {
    const issue = error instanceof ZodError ? error.issues[0] : undefined;
    const cause = issue ? [...issue.path, issue.message].join(': ') : messageOf(error);
    throw place.error(`${name} cannot be set up: ${cause}`, 'Correct its options.');
  }
}

export function sharedStateError(name: string, place: Place): Error {
  return place.error(`several steps in ${name} keep state`, 'Export each of them under a name of its own.');
}

export function asyncStepError(name: string, place: Place): Error {
  return place.error(`step ${name} is async`, 'A replay must give the same result: take data from tables.');
}

/** Flattens nested lists of steps, and names each step. An export that is used again gets a number after its name. */
class Flattener {
  private readonly uses = new Map<string, number>();
  private count = 0;
  private stepCount = 0;

  constructor(private readonly exported: ReadonlyMap<unknown, string>) {}

  steps(made: unknown, exportName: string, place: Place): NamedStep[] {
    const use = (this.uses.get(exportName) ?? 0) + 1;
    this.uses.set(exportName, use);
    const name = use === 1 ? exportName : `${exportName}.${use}`;
    const steps = this.within(made, name, place);
    if (steps.filter((step) => step.name === name && step.onTimer).length > 1) throw sharedStateError(name, place);
    return steps;
  }

  private within(made: unknown, name: string, place: Place): NamedStep[] {
    if (++this.count > STEPS_MAX) throw place.error(`there are more than ${STEPS_MAX} steps and lists`, 'Use fewer.');
    if (Array.isArray(made))
      return made.flatMap((item) =>
        this.exported.has(item) ? this.steps(item, this.exported.get(item)!, place) : this.within(item, name, place),
      );
    const step = made as SingleStep | undefined;
    if (step && KINDS.includes(step.kind) && typeof step.onEvent === 'function')
      return [{ ...step, name, number: this.stepCount++ }];
    throw place.error(`${name} is not a step`, "Make it with filter, enrich, derive or fold from 'evert'.");
  }
}

async function load({ place, module, run, fold, by }: StepsConfig): Promise<NamedStep[]> {
  const { countryOfIp, pairEvents } = api;
  const known: Record<string, unknown> = {
    countryOfIp,
    pairEvents,
    ...(await importModule(module, place.at('module'))),
  };
  const items = run.map((item, index) => ({ ...item, at: place.at('run', index), isFold: false }));
  if (fold !== undefined) items.push({ name: fold, at: place.at('fold'), isFold: true });
  const flattener = new Flattener(new Map(Object.entries(known).map(([name, value]) => [value, name])));
  return items.flatMap(({ name: spelled, options, at, isFold }) => {
    const name = matchName(spelled, Object.keys(known));
    if (!name)
      throw at.error(
        `there is no step "${spelled}"`,
        module ? suggest(spelled, Object.keys(known)) : 'Name its file in module.',
      );
    const steps = flattener.steps(instantiate(name, known[name], options, at), name, at);
    const asyncStep = steps.find(({ onEvent, onTimer }) => isAsyncFunction(onEvent) || isAsyncFunction(onTimer));
    if (asyncStep) throw asyncStepError(asyncStep.name, at);
    if (isFold && steps.at(-1)?.kind !== 'fold')
      throw at.error(`${name} is not a fold`, "Make it with fold from 'evert'.");
    if (steps.slice(0, isFold ? -1 : undefined).some(({ kind }) => kind === 'fold'))
      throw at.error(`${name} has a fold, which can only come last`, 'Name it under fold.');
    if (!by && steps.some(({ onTimer }) => onTimer))
      throw at.error(`${name} keeps state`, 'Say in by whose state it is.');
    return steps;
  });
}

export function loadSteps(config: StepsConfig): Promise<NamedStep[]> {
  if (!loaded.has(config)) loaded.set(config, load(config));
  return loaded.get(config)!;
}
