import { tuning } from '../../base/tuning.ts';
import type { Lease } from '../../coordination/lease.ts';
import type { Offsets } from '../../log/log.ts';
import { advance } from '../../log/offsets.ts';
import type { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import { assertCutAdvances, assertSoundCut, type CaptureCut } from '../capture-cut.ts';
import { type Lsn, parseLsn } from '../protocol/lsn.ts';
import type { CutReader } from './draft-cut.ts';

/** Commits the records that a connector has gathered and its draft cut, in one transaction of the log. */
export class Committer {
  private lastSent: CaptureCut;

  /** The draft must be the cut that the lease has committed last. */
  constructor(
    private readonly lease: Pick<Lease<CaptureCut>, 'cut' | 'commit' | 'settle'>,
    private readonly draft: CutReader,
    private readonly builders: readonly RecordBatchBuilder[],
    /** Where the tables' topics end. Within a Postgres transaction, that is beyond the last cut's offsets. */
    private ends: Offsets,
  ) {
    this.lastSent = draft.current;
  }

  /** Whether the gathered records are as many as one commit should hold. */
  get isFull(): boolean {
    return this.builders.reduce((sum, builder) => sum + builder.sizeBytes, 0) >= tuning.connectorCommitBytes;
  }

  /** Commits at the end of a Postgres transaction. It returns once the commit is under way, before it is durable. */
  commit(): Promise<void> {
    return this.send(this.draft.current, (topic) => this.ends[topic]!);
  }

  /** Commits in the middle of a Postgres transaction. The cut keeps its old offsets, so readers do not rely on half. */
  commitWithinTransaction(resume: CaptureCut['resume']): Promise<void> {
    return this.send({ ...this.draft.current, resume }, (topic) => this.lease.cut!.tables[topic]!.offsets);
  }

  /** Waits until the commits under way are durable, and gives the end offsets of a table's topic. */
  async durableEnds(topic: string): Promise<readonly number[]> {
    await this.lease.settle();
    return this.ends[topic]!;
  }

  /** Postgres may discard whatever is confirmed to the slot, so this is the committed cut's LSN, never the draft's. */
  confirmableLsn(): Lsn {
    return parseLsn(this.lease.cut!.lsn!);
  }

  private send(cut: CaptureCut, offsetsOf: (topic: string) => readonly number[]): Promise<void> {
    assertSoundCut(cut);
    assertCutAdvances(this.lastSent, cut);
    this.lastSent = cut;
    const batches = this.builders.flatMap((builder) => builder.take());
    return this.lease.commit(batches, (ends) => {
      this.ends = advance(this.ends, ends);
      const tables = Object.entries(cut.tables).map(([topic, table]) => [
        topic,
        { ...table, offsets: offsetsOf(topic) },
      ]);
      return { ...cut, tables: Object.fromEntries(tables) };
    });
  }
}
