import { pathToFileURL } from 'node:url';
import { EvertError, messageOf } from '../../base/errors.ts';
import type { Config, ModuleConfig } from '../../config/config.ts';
import { loadConfig } from '../../config/load.ts';
import { displayPath } from '../../config/read-file.ts';
import type { PartContext } from '../../coordination/context.ts';
import type { ReadableLog } from '../../log/log.ts';
import type { Registry } from '../../schema/registry.ts';
import type { Backend } from './backend.ts';
import { SqliteBackend } from './sqlite/sqlite-backend.ts';

/** The back ends that a deployment's indexes can be stored in. */
export interface Backends {
  /** The built-in back end, whose files an index's owner cleans up. */
  readonly sqlite: Pick<SqliteBackend, 'sweep'>;
  /** With no name, it gives the built-in back end. */
  get(name: string | undefined): Promise<Backend>;
  close(): void;
}

/** What the indexers need of a deployment. */
export interface IndexDependencies {
  readonly config: Config;
  readonly context: PartContext;
  readonly registry: Registry;
  readonly backends: Backends;
}

/** What it takes to build a generation, or to compare one with its topic. */
export interface FollowerDependencies extends IndexDependencies {
  /** Reads the indexed topics. It may have records that the log has let expire and an archive still holds. */
  readonly source: ReadableLog;
}

const REQUIRED_METHODS = ['open', 'checkpoint', 'page', 'drop'] as const;

/** The back ends that a config declares. Each is opened when it is first needed. */
export class ConfiguredBackends implements Backends {
  readonly sqlite: SqliteBackend;
  private readonly opened = new Map<string, Promise<Backend>>();

  constructor(
    private readonly config: Config,
    context: PartContext,
  ) {
    this.sqlite = new SqliteBackend((name) => context.stateDirectory({ kind: 'index', name }));
  }

  async get(name: string | undefined): Promise<Backend> {
    if (name === undefined) return this.sqlite;
    if (!this.opened.has(name)) this.opened.set(name, this.open(name));
    return this.opened.get(name)!.catch((error: unknown) => {
      this.opened.delete(name);
      throw error;
    });
  }

  close(): void {
    this.sqlite.close();
    for (const opening of this.opened.values()) opening.then((backend) => backend.close?.()).catch(() => undefined);
  }

  private async open(name: string): Promise<Backend> {
    const { origin } = this.config;
    // A rebuild may move an index to a back end that was declared after this process began.
    const { backends } = this.config.backends.has(name) ? this.config : loadConfig(origin.path, origin.env);
    if (!backends.has(name))
      throw new EvertError(
        'BACKEND_REFUSED',
        `this process's config has no back end "${name}"`,
        'Add it under backends.',
      );
    const config = backends.get(name);
    if ('module' in config) return openModule(config);
    // Its HTTP client is loaded only by the processes that need it.
    const { EngineBackend } = await import('./opensearch/engine-backend.ts');
    return new EngineBackend(config);
  }
}

async function openModule({ module, options, place }: ModuleConfig): Promise<Backend> {
  const fix = 'Its default export must be a function from the options to a Backend.';
  let backend: Backend;
  try {
    backend = await (await import(pathToFileURL(module).href)).default(options);
  } catch (error) {
    throw place.at('module').error(`cannot load ${displayPath(module)}: ${messageOf(error)}`, fix);
  }
  const missing = REQUIRED_METHODS.find((method) => typeof backend?.[method] !== 'function');
  if (missing) throw place.at('module').error(`the back end of ${displayPath(module)} has no method ${missing}`, fix);
  return backend;
}
