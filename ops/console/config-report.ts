// Says how the config on the disk differs from what this process loaded, and from the definitions stored in the log.

import { isDeepStrictEqual } from 'node:util';
import { hasCode } from '../../base/errors.ts';
import { type Cause, causeOf } from '../../base/problem.ts';
import type { ConnectorConfig, IndexConfig, PartConfig, StageConfig } from '../../config/config.ts';
import { kindOf } from '../../config/declared.ts';
import { BUILT_IN_BACKEND } from '../../config/indexes.ts';
import type { ConnectorCut, StageCut } from '../../coordination/cuts.ts';
import type { Definition } from '../../indexers/feed/definition.ts';
import { isSameConfig } from '../../indexers/feed/warnings.ts';
import { Generations } from '../../indexers/generations/generations.ts';
import type { Deployment } from '../../pipeline/deployment.ts';
import { shapesInLog } from '../../pipeline/kinds.ts';
import { isUsable, listParts } from '../../pipeline/parts.ts';
import type { Shapes } from '../../pipeline/shapes.ts';
import { assertContinues } from '../../runtime/plan.ts';
import { type Difference, indexDigest, type OnDisk } from './config-file.ts';

export interface DefinitionChange {
  readonly kind: string;
  readonly name: string;
  readonly message: string;
  readonly fix: string;
  readonly differences?: readonly Difference[];
}

export interface ConfigReport {
  readonly path: string;
  /** Why the files on the disk cannot be loaded. Nothing is compared then. */
  readonly mistake?: Cause;
  /** The files against those that this process loaded. Only the first are given, and `changeCount` counts all. */
  readonly changes: readonly Difference[];
  readonly changeCount: number;
  /** The files against what the log says of each part, whichever process runs it. */
  readonly definitions: readonly DefinitionChange[];
  /** A report on one index has this, by which a rebuild names the config that it was confirmed for. */
  readonly digest?: string;
}

type Finding = Omit<DefinitionChange, 'kind' | 'name'>;

const CHANGES_SHOWN_MAX = 200;
/** These errors say that the file does not fit what runs, and so are findings. */
const MISFITS = ['BAD_CONFIG', 'BAD_SCHEMA', 'JOIN_CHANGED'] as const;
const RESTART = 'Restart `evert run`.';

function keysOf({ topic, backend, settings, timeSeries, fields }: Definition): Map<string, string | undefined> {
  const described = fields.map(({ path, type, boost, facet, analyzer }): [string, string] => {
    const options = [boost && `boost ${boost}`, facet && 'facet', analyzer && `analyzer ${analyzer}`];
    return [`fields.${path}`, [type, ...options.filter(Boolean)].join(', ')];
  });
  return new Map([
    ['from', topic],
    ['backend', backend ?? BUILT_IN_BACKEND],
    ['settings', JSON.stringify(settings)],
    ['timeSeries', JSON.stringify(timeSeries && { ...timeSeries, field: fields[timeSeries.field]?.path })],
    ...described,
  ]);
}

function differencesOf(live: Definition, wanted: Definition): Difference[] {
  const running = keysOf(live);
  const file = keysOf(wanted);
  const differences = [...new Set([...running.keys(), ...file.keys()])]
    .map((key) => ({ key, running: running.get(key), file: file.get(key) }))
    .filter((difference) => difference.running !== difference.file);
  if (isDeepStrictEqual(live.where, wanted.where)) return differences;
  // A generation stores its condition as a tree, and not as the text that it was written in.
  return [...differences, { key: 'where', running: live.where && 'a condition', file: wanted.where && 'a new one' }];
}

async function compareIndex({ context }: Deployment, index: IndexConfig, shapes: Shapes): Promise<Finding | undefined> {
  const { live, generations } = await new Generations(context, index.name).read();
  const wanted = await shapes.definition(index);
  if (!live || !wanted || isSameConfig(live.definition, wanted)) return undefined;
  const ready = generations.findLast(({ definition }) => isSameConfig(definition, wanted));
  const cutover = `\`evert index cutover ${index.name}${ready ? ` --generation ${ready.number}` : ''}\``;
  return {
    message: `the live generation, ${live.number}, has another definition than the file`,
    fix: ready?.isBuilt ? `Run ${cutover}.` : `Run \`evert index rebuild ${index.name}\`, and then ${cutover}.`,
    differences: differencesOf(live.definition, wanted),
  };
}

async function compareStage(deployment: Deployment, stage: StageConfig, shapes: Shapes): Promise<Finding | undefined> {
  const latest = await deployment.context.feed<StageCut>(stage.part).refresh(deployment.log);
  if (!latest) return { message: `version ${stage.version} is in the file, and has never run`, fix: RESTART };
  const plan = await shapes.plan(stage);
  if (plan) assertContinues(plan, latest.cut);
  return undefined;
}

async function compareConnector(
  { context, log }: Deployment,
  connector: ConnectorConfig,
): Promise<Finding | undefined> {
  const captured = new Set(Object.keys((await context.feed<ConnectorCut>(connector).refresh(log))?.cut?.tables ?? {}));
  const wanted = new Set(connector.tables.map(({ topic }) => topic));
  const differences = [
    ...[...wanted].filter((topic) => !captured.has(topic)).map((key) => ({ key, file: 'captured' })),
    ...[...captured].filter((topic) => !wanted.has(topic)).map((key) => ({ key, running: 'captured' })),
  ].slice(0, CHANGES_SHOWN_MAX);
  if (differences.length === 0) return undefined;
  return { message: 'it captures other tables than the file lists', fix: RESTART, differences };
}

async function compare(deployment: Deployment, part: PartConfig, shapes: Shapes): Promise<Finding | undefined> {
  try {
    if (part.kind === 'archive') return undefined;
    if (part.kind === 'connector') return await compareConnector(deployment, part);
    if (part.kind === 'index') return await compareIndex(deployment, part, shapes);
    return await compareStage(deployment, part, shapes);
  } catch (error) {
    if (!MISFITS.some((code) => hasCode(error, code))) throw error;
    const { message, fix } = causeOf(error);
    return { message, fix };
  }
}

/** With a name, the report is on that part or table alone. */
export async function configReport(deployment: Deployment, onDisk: OnDisk, name?: string): Promise<ConfigReport> {
  const { config, mistake } = onDisk;
  const changes = onDisk.changes.filter(({ names }) => name === undefined || names.includes(name));
  const parts = (config ? listParts(config) : []).filter(isUsable).filter((part) => (name ?? part.name) === part.name);
  const shapes = shapesInLog(deployment);
  const definitions: DefinitionChange[] = [];
  for (const part of parts) {
    const finding = await compare(deployment, part, shapes);
    if (finding) definitions.push({ kind: kindOf(part), name: part.name, ...finding });
  }
  const index = name === undefined ? undefined : parts.find((part) => part.kind === 'index');
  return {
    path: deployment.config.files[0]!.name,
    mistake,
    changes: changes.slice(0, CHANGES_SHOWN_MAX).map(({ key, running, file }) => ({ key, running, file })),
    changeCount: changes.length,
    definitions,
    digest: index && indexDigest(index),
  };
}
