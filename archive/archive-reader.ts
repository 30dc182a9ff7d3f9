import { crc32c } from '@node-rs/crc32';
import { assertFormat, EvertError } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import type { ArchiveConfig } from '../config/config.ts';
import { readContainer } from '../schema/container.ts';
import { Schema } from '../schema/schema.ts';
import { envelopeReader, eventSchemaIn, type StoredEnvelope } from './envelope.ts';
import {
  ARCHIVE_FORMAT,
  damagedFile,
  type FileEntry,
  MANIFESTS,
  type Manifest,
  readManifest,
  type Segment,
} from './manifests.ts';
import { mapConcurrently, type ObjectStore } from './object-store.ts';

/** What the records of a file have in common. */
export interface Origin {
  /** It is undefined for records that could not be read as events. */
  readonly schema: Schema | undefined;
  /** The schema's id in the registry of the archived topic. It is undefined unless the events were Avro. */
  readonly schemaId: number | undefined;
}

export interface ArchivedRecord {
  readonly envelope: StoredEnvelope;
  readonly origin: Origin;
}

/** Reads an archive's manifests and files, and checks each file against its manifest's checksum. */
export class ArchiveReader {
  /** The schema of the events, by the text of the schema of a file that holds them. */
  private readonly schemas = new Map<string, Schema | undefined>();
  private readonly reportedGaps = new Set<string>();

  constructor(
    private readonly archive: ArchiveConfig,
    private readonly store: ObjectStore,
    private readonly logger: Logger,
  ) {}

  /** Throws for what the archive lacks. If the config allows gaps, it warns instead, once for each gap. */
  reportGap(lacking: string): void {
    const { name, allowGaps } = this.archive;
    const fix = 'Restore what is missing, or set allowGaps: true on the archive to go on without it.';
    if (!allowGaps) throw new EvertError('ARCHIVE_REFUSED', `archive ${name} lacks ${lacking}`, fix);
    if (!this.reportedGaps.has(lacking)) this.logger(name, `warning: going on without ${lacking}`);
    this.reportedGaps.add(lacking);
  }

  async manifest({ name }: Segment): Promise<Manifest> {
    const manifest = await readManifest(this.store, this.archive.to, `${MANIFESTS}/${name}`);
    if (manifest) return manifest;
    throw new EvertError('ARCHIVE_UNREACHABLE', `${this.pathOf(`${MANIFESTS}/${name}`)} has just gone`, 'Try again.');
  }

  async isThere({ key }: FileEntry): Promise<boolean> {
    const isThere = await this.store.has(key);
    if (!isThere) this.reportGap(this.pathOf(key));
    return isThere;
  }

  /** The records of some of one segment's files, by partition and then by offset. */
  async read(files: readonly FileEntry[]): Promise<ArchivedRecord[]> {
    const records = (await mapConcurrently(files, (file) => this.readFile(file))).flat();
    return records.sort(({ envelope: a }, { envelope: b }) => a.partition - b.partition || a.offset - b.offset);
  }

  private async readFile({ key, crc32c: checksum }: FileEntry): Promise<ArchivedRecord[]> {
    const bytes = await this.store.get(key);
    if (!bytes) {
      this.reportGap(this.pathOf(key));
      return [];
    }
    if (crc32c(bytes) !== checksum) throw damagedFile(this.archive.to, key);
    const { metadata, blocks } = await readContainer(bytes);
    assertFormat(this.pathOf(key), Number(metadata['evert.version']), ARCHIVE_FORMAT);
    const { 'avro.schema': text = '', 'evert.schema.id': id } = metadata;
    if (!this.schemas.has(text)) {
      const event = eventSchemaIn(text);
      this.schemas.set(text, event === undefined ? undefined : new Schema(event));
    }
    const origin = { schema: this.schemas.get(text), schemaId: id === undefined ? undefined : Number(id) };
    const takeEnvelope = envelopeReader(origin.schema);
    const records: ArchivedRecord[] = [];
    for (const block of blocks) while (block.length > 0) records.push({ envelope: takeEnvelope(block), origin });
    return records;
  }

  private pathOf(key: string): string {
    return `${this.archive.to}/${key}`;
  }
}
