import { EvertError, messageOf } from '../base/errors.ts';
import { Ledger } from '../log/ledger.ts';
import type { Log } from '../log/log.ts';
import type { Names } from '../log/names.ts';
import type { Registry } from './registry.ts';
import { Schema } from './schema.ts';

export interface SubjectVersion {
  readonly subject: string;
  readonly version: number;
  readonly id: number;
  readonly schema: string;
}

/** Spacing does not make a schema another one. */
export function compactSchema({ text }: Schema): string {
  return JSON.stringify(JSON.parse(text));
}

/** A registry kept in a topic. Each new version must be able to read the one before (Confluent's BACKWARD). */
export class BuiltInRegistry implements Registry {
  private readonly ledger: Ledger<SubjectVersion>;

  constructor(log: Log, names: Names) {
    this.ledger = new Ledger(log, names.internal('schemas'));
  }

  async register(subject: string, schema: Schema): Promise<number> {
    const { entries } = this.ledger;
    const text = compactSchema(schema);
    const known = (): SubjectVersion | undefined =>
      entries.find((entry) => entry.subject === subject && entry.schema === text);
    await this.ledger.append(() => {
      if (known()) return undefined;
      const latest = entries.findLast((entry) => entry.subject === subject);
      if (latest) assertCompatible(latest, schema);
      const id = entries.find((entry) => entry.schema === text)?.id ?? entries.length + 1;
      return { subject, version: (latest?.version ?? 0) + 1, id, schema: text };
    });
    return known()!.id;
  }

  async find(id: number): Promise<Schema | undefined> {
    const known = (): SubjectVersion | undefined => this.ledger.entries.find((entry) => entry.id === id);
    if (!known()) await this.ledger.refresh();
    const entry = known();
    return entry && new Schema(entry.schema);
  }

  /** Every version of every subject, oldest first. */
  async versions(): Promise<readonly SubjectVersion[]> {
    await this.ledger.refresh();
    return this.ledger.entries;
  }
}

export function assertCompatible(latest: SubjectVersion, schema: Schema): void {
  try {
    schema.decoderFor(new Schema(latest.schema));
  } catch (error) {
    throw new EvertError(
      'REGISTRY_REFUSED',
      `the new schema of ${latest.subject} cannot read version ${latest.version}: ${messageOf(error)}`,
      'Give new fields a default and keep the types of the others, or use a new name.',
    );
  }
}
