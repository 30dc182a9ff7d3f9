// An index's folder: one SQLite file for each generation, and a small file that names the live one.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Definition } from '../definition.ts';

export const INDEX_FORMAT = 1;
const LIVE = 'live';

/** Stored in the transaction of the documents that it describes. */
export interface Checkpoint {
  readonly definition: Definition;
  readonly offsets: readonly number[];
  readonly documents: number;
  readonly rejected: number;
  /** Whether it has caught up once, and so may answer queries. */
  readonly ready: boolean;
  /** No tombstone that it still needs is older than this. */
  readonly syncedAtMs: number;
}

export class IndexFolder {
  constructor(private readonly directory: string) {}

  pathOf(generationId: string): string {
    return join(this.directory, `${generationId}.sqlite`);
  }

  create(): void {
    mkdirSync(this.directory, { recursive: true });
  }

  live(): string | undefined {
    const path = join(this.directory, LIVE);
    return existsSync(path) ? readFileSync(path, 'utf8') : undefined;
  }

  /** A rename, so that a query sees the one name or the other. */
  setLive(generationId: string): void {
    const draft = join(this.directory, `${LIVE}.draft`);
    writeFileSync(draft, generationId);
    renameSync(draft, join(this.directory, LIVE));
  }

  removeGenerations(isUnwanted: (generationId: string) => boolean): void {
    for (const name of readdirSync(this.directory)) {
      const [, id] = /^(.+)\.sqlite/.exec(name) ?? [];
      if (id !== undefined && isUnwanted(id)) rmSync(join(this.directory, name), { force: true });
    }
  }
}

export function columnOf(fieldNumber: number): string {
  return `f${fieldNumber}`;
}

export function fieldNumbers({ fields }: Definition, kind: 'searched' | 'filtered'): number[] {
  return fields.flatMap(({ type }, number) => ((type === 'text') === (kind === 'searched') ? [number] : []));
}
