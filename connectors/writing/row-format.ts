// How the rows that follow one of the stream's relation messages become records.
import { ByteWriter, Span } from '../../base/bytes.ts';
import { bodyOf, schemaIdOf } from '../../schema/frame.ts';
import { type Projection, projection } from '../../schema/projection.ts';
import { BySchema, type Registry, requireSchema, Unreadable } from '../../schema/registry.ts';
import { avroName } from '../../schema/types.ts';
import type { Capture } from '../capture.ts';
import { RowEncoder } from '../catalog/row-encoder.ts';
import { describeTable } from '../catalog/source-table.ts';
import type { TypeCatalog } from '../catalog/type-catalog.ts';
import type { Relation } from '../protocol/pgoutput.ts';
import { registerSchemas, type SchemaIds } from './table-schemas.ts';
import type { TableWriter } from './table-writer.ts';

export class RowFormat {
  private readonly projections: BySchema<Projection>;
  private readonly projected = new ByteWriter();

  private constructor(
    readonly encoder: RowEncoder,
    readonly ids: SchemaIds,
    registry: Registry,
  ) {
    this.projections = new BySchema(registry, (writer) => projection(writer, encoder.schema));
  }

  /** Undefined when the rows are not identified by the table's key. */
  static async of(
    capture: Capture,
    table: TableWriter,
    relation: Relation,
    types: TypeCatalog,
  ): Promise<RowFormat | undefined> {
    const { registry } = capture.parts;
    const { config, keyNames } = table.source;
    const { columns, identity } = relation;
    const isIdentityWhole = identity.length === keyNames.length || identity.length === columns.length;
    if (!isIdentityWhole || !keyNames.every((name) => identity.includes(name))) return undefined;
    const isChosen = await choice(capture, table);
    await types.load(columns.map(({ typeOid }) => typeOid));
    const chosen = columns.flatMap(({ name, typeOid }, cell) =>
      isChosen(name) ? { name, type: types.typeOf(typeOid), cell } : [],
    );
    const encoder = new RowEncoder(config.name, chosen, keyNames);
    return new RowFormat(encoder, await registerSchemas(registry, config, encoder.schema), registry);
  }

  /** The body of a stored record, in this format's schema. It is good until the next call. */
  async bodyOf(stored: Span | undefined): Promise<Span | undefined> {
    const project = stored && (await this.projections.load(schemaIdOf(stored)));
    if (!project || project instanceof Unreadable) return undefined;
    return project(bodyOf(stored, new Span()), this.projected.clear()) ? this.projected : undefined;
  }
}

/** A column that is left out may have had another name when the rows were written, so only known names pass. */
async function choice(capture: Capture, table: TableWriter): Promise<(column: string) => boolean> {
  const { database, registry } = capture.parts;
  const { config } = table.source;
  if (config.columns) return (name) => table.source.columns.includes(name);
  if (config.exclude.length === 0) return () => true;
  const { columns } = await describeTable(database, config);
  const { fields } = (await requireSchema(registry, capture.cutOf(table).shape.schemaId, config.topic)).type;
  const isExcluded = (name: string): boolean =>
    config.exclude.some((other) => other.toLowerCase() === name.toLowerCase());
  return (name) =>
    columns.includes(name) || (!isExcluded(name) && fields.some((field) => field.name === avroName(name)));
}
