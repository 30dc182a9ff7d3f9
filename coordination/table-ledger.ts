// Who writes a table's topic, and who reads which of its columns. Deployments that share no config meet here.
import { isDeepStrictEqual } from 'node:util';
import type { PartContext } from './context.ts';
import { Ledger } from './ledger.ts';
import type { PartName } from './progress.ts';

/** The type of each column that a part needs, as Avro JSON, or null where any type will do. */
export type Columns = Readonly<Record<string, string | null>>;

export interface ReaderEntry {
  readonly part: PartName;
  /** Null once the part is gone. */
  readonly columns: Columns | null;
}

type Note = { readonly writer: PartName } | ReaderEntry;

export function tableLedgerTopic(tableTopic: string): string {
  return `${tableTopic}._evert`;
}

export class TableLedger {
  private readonly ledger: Ledger<Note>;

  constructor(
    private readonly context: PartContext,
    tableTopic: string,
  ) {
    this.ledger = new Ledger(context.log, tableLedgerTopic(tableTopic));
  }

  async read(): Promise<this> {
    await this.ledger.refresh();
    return this;
  }

  /** Undefined for a topic that no part of Evert's has written. */
  get writer(): PartName | undefined {
    return this.ledger.entries.findLast((note) => 'writer' in note)?.writer;
  }

  get readers(): ReaderEntry[] {
    const notes = this.ledger.entries.filter((note) => 'part' in note);
    return [...new Map(notes.map((note) => [JSON.stringify(note.part), note])).values()].filter(
      ({ columns }) => columns,
    );
  }

  recordWriter(connector: PartName): Promise<void> {
    const writer = this.placed(connector);
    return this.ledger.append(() => (isDeepStrictEqual(this.writer, writer) ? undefined : { writer }));
  }

  recordReader(reader: PartName, columns: Columns | null): Promise<void> {
    const part = this.placed(reader);
    return this.ledger.append(() => {
      const noted = this.readers.find((note) => isDeepStrictEqual(note.part, part))?.columns ?? null;
      return this.writer && !isDeepStrictEqual(noted, columns) ? { part, columns } : undefined;
    });
  }

  private placed({ kind, name, version }: PartName): PartName {
    return { kind, name, ...(version && { version }), namespace: this.context.names.namespace ?? '' };
  }
}
