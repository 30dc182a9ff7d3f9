// The interface of a schema registry, and a cache of what is compiled from its schemas.
import { EvertError, hasCode } from '../base/errors.ts';
import { NOT_FRAMED } from './frame.ts';
import type { Schema } from './schema.ts';

export interface Registry {
  /** Returns the schema's id. Safe to repeat. Refuses a schema that does not fit the subject's earlier ones. */
  register(subject: string, schema: Schema): Promise<number>;
  /** Throws what `register` would, and stores nothing. */
  assertFits(subject: string, schema: Schema): Promise<void>;
  /** Gives undefined when the registry has no such id. */
  find(id: number): Promise<Schema | undefined>;
  /** Gives undefined when the registry has no such subject. */
  latest(subject: string): Promise<Schema | undefined>;
  /** Gives the subject's versions, oldest first. A schema that was registered again keeps its first place. */
  history(subject: string): Promise<Schema[]>;
  /** Gives the registry of the deployment in that namespace, or this one if the namespace is undefined. */
  of(namespace: string | undefined): Registry;
}

/** Gives the same registry, except in how it finds a schema by its id. */
export function withFinder(registry: Registry, find: Registry['find']): Registry {
  const changed: Registry = {
    find,
    register: (subject, schema) => registry.register(subject, schema),
    assertFits: (subject, schema) => registry.assertFits(subject, schema),
    latest: (subject) => registry.latest(subject),
    history: (subject) => registry.history(subject),
    of: (namespace) => (namespace === undefined ? changed : registry.of(namespace)),
  };
  return changed;
}

export function subjectOf(topic: string): string {
  return `${topic}-value`;
}

/** Says why records with some schema id cannot be read. */
export class Unreadable {
  constructor(readonly reason: string) {}
}

export const MALFORMED = new Unreadable('its bytes do not fit its schema');
const SCHEMAS_MAX = 10_000;

/** Keeps what is compiled from each writer's schema, so that a loop asks the registry once and never awaits again. */
export class BySchema<Compiled> {
  private readonly compiled = new Map<number, Compiled | Unreadable>();

  constructor(
    private readonly registry: Registry,
    private readonly compile: (writer: Schema) => Compiled,
  ) {}

  /** Gives undefined until `load` has been called for the id. */
  get(id: number): Compiled | Unreadable | undefined {
    return this.compiled.get(id);
  }

  async load(id: number): Promise<Compiled | Unreadable> {
    const compiled = this.compiled.get(id) ?? (await this.fetch(id));
    // Only records that are not Avro at all yield this many ids, and they must not fill the memory.
    if (this.compiled.size >= SCHEMAS_MAX) this.compiled.clear();
    this.compiled.set(id, compiled);
    return compiled;
  }

  private async fetch(id: number): Promise<Compiled | Unreadable> {
    if (id === NOT_FRAMED) return new Unreadable('it is not Avro in the Confluent wire format');
    try {
      const schema = await this.registry.find(id);
      return schema ? this.compile(schema) : new Unreadable(`the registry has no schema ${id}`);
    } catch (error) {
      if (hasCode(error, 'BAD_SCHEMA')) return new Unreadable(error.message);
      throw error;
    }
  }
}

export async function requireSchema(registry: Registry, id: number, topic: string): Promise<Schema> {
  const schema = await registry.find(id);
  if (schema) return schema;
  const fix = 'Set registry.url to the registry that the topic was written with.';
  throw new EvertError('REGISTRY_REFUSED', `the registry has no schema ${id}, which ${topic} uses`, fix);
}
