import { SchemaRegistry } from '@kafkajs/confluent-schema-registry';
import type { SchemaRegistryAPIClient } from '@kafkajs/confluent-schema-registry/dist/api/index.js';
import { EvertError, messageOf } from '../base/errors.ts';
import { type Referring, withReferences } from './references.ts';
import type { Registry } from './registry.ts';
import { Schema } from './schema.ts';

export interface RegistryOptions {
  readonly url: string;
  readonly auth?: { readonly username: string; readonly password: string };
}

const TIMEOUT_MS = 10_000;
/** Each version takes a request, so a history has only the newest. */
const HISTORY_MAX = 100;

function statusOf(error: unknown): number | undefined {
  return (error as { status?: number }).status;
}

/**
 * Any Confluent-compatible registry. Only the library's REST client is used:
 * its `register` overrides the subject's compatibility level, and its codecs round large longs.
 */
export class OutsideRegistry implements Registry {
  private readonly api: SchemaRegistryAPIClient;
  private readonly host: string;

  constructor({ url, auth }: RegistryOptions) {
    // biome-ignore lint/complexity/useLiteralKeys: the typings call the client private
    this.api = new SchemaRegistry({ host: url, auth, clientId: 'evert' })['api'];
    this.host = new URL(url).host;
  }

  async register(subject: string, schema: Schema): Promise<number> {
    try {
      const response = await this.api.Subject.register({ subject, body: { schema: schema.text }, timeout: TIMEOUT_MS });
      return (response.data() as { id: number }).id;
    } catch (error) {
      throw this.translate(`register a schema for ${subject}`, error);
    }
  }

  async assertFits(subject: string, schema: Schema): Promise<void> {
    let verdict: { is_compatible: boolean };
    try {
      verdict = (
        await this.api.Subject.compatible({ subject, body: { schema: schema.text }, timeout: TIMEOUT_MS })
      ).data();
    } catch (error) {
      if (statusOf(error) === 404) return;
      throw this.translate(`check a schema for ${subject}`, error);
    }
    if (verdict.is_compatible) return;
    const problem = `the registry at ${this.host} finds the new schema of ${subject} incompatible`;
    throw new EvertError('REGISTRY_REFUSED', problem, "Follow the subject's compatibility level, or use a new name.");
  }

  find(id: number): Promise<Schema | undefined> {
    return this.fetch(`find schema ${id}`, this.api.Schema.find({ id, timeout: TIMEOUT_MS }));
  }

  latest(subject: string): Promise<Schema | undefined> {
    return this.fetch(
      `find the schema of ${subject}`,
      this.api.Subject.latestVersion({ subject, timeout: TIMEOUT_MS }),
    );
  }

  async history(subject: string): Promise<Schema[]> {
    const what = `find the schemas of ${subject}`;
    const latest = await this.entryIn(what, this.api.Subject.latestVersion({ subject, timeout: TIMEOUT_MS }));
    const last = (latest as { version?: number } | undefined)?.version ?? 0;
    const schemas: Schema[] = [];
    for (let version = Math.max(1, last - HISTORY_MAX + 1); version <= last; version++) {
      const schema = await this.fetch(what, this.api.Subject.version({ subject, version, timeout: TIMEOUT_MS }));
      if (schema) schemas.push(schema);
    }
    return schemas;
  }

  of(): Registry {
    return this;
  }

  private async fetch(what: string, response: Promise<{ data(): unknown }>): Promise<Schema | undefined> {
    const found = await this.entryIn(what, response);
    const findEntry = (subject: string, version: number): Promise<Referring | undefined> =>
      this.entryIn(what, this.api.Subject.version({ subject, version, timeout: TIMEOUT_MS }));
    return found && new Schema(await withReferences(found, findEntry));
  }

  private async entryIn(what: string, response: Promise<{ data(): unknown }>): Promise<Referring | undefined> {
    try {
      return (await response).data() as Referring;
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw this.translate(what, error);
    }
  }

  private translate(what: string, cause: unknown): EvertError {
    const message = `the registry at ${this.host} could not ${what}: ${messageOf(cause)}`;
    // The client reports a failed connection as status 400.
    const status = statusOf(cause) ?? 400;
    const isRefusal = status > 400 && status < 500 && status !== 408 && status !== 429;
    if (!isRefusal)
      return new EvertError('REGISTRY_UNREACHABLE', message, 'Check registry.url and the network.', { cause });
    const fix = "Check registry.auth, and the subject's compatibility level.";
    return new EvertError('REGISTRY_REFUSED', message, fix, { cause });
  }
}
