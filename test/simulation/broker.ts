// Topics and transactions in memory, by Kafka's rules. A transaction's records are in the log before it is decided.
// They block the readers of each partition until that partition gets the commit or abort marker.
import { ByteWriter, readInt64, Span, writeInt64 } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import * as format from '../../log/batch-format.ts';
import { assertPartitions, beyondEnd, missingTopic } from '../../log/offsets.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { between, chance, shuffle, spread } from './random.ts';

/** A fetch of a hidden partition waits at least this long, so that a loop which keeps asking for it does not spin. */
const HIDDEN_WAIT_MS = 40;

export const fenced = (who) => new EvertError('FENCED', `${who} is fenced`, 'Another process has taken over.');

class Partition {
  start = 0;
  end = 0;
  /** Its leader answers no fetch until then. */
  hiddenUntilMs = 0;
  batches = [];
  /** The first offset of each transaction whose marker has not come. */
  readonly open = new Map();
  readonly waiters = new Set();

  constructor(
    readonly topic,
    readonly partition,
  ) {}

  get readableEnd() {
    return this.open.size === 0 ? this.end : Math.min(...this.open.values());
  }

  wake() {
    for (const check of this.waiters) check();
  }

  read(offset, countMax) {
    const { topic, partition, start, readableEnd } = this;
    const fetched = {
      topic,
      partition,
      offset,
      batches: [],
      next: Math.max(offset, readableEnd),
      readableEnd,
      expired: false,
    };
    if (offset < start) return { ...fetched, next: start, expired: true };
    for (let at = this.batches.findLastIndex(({ next }) => next <= offset) + 1; at < this.batches.length; at++) {
      const { next, bytes, transaction } = this.batches[at];
      if (next > readableEnd) break;
      if (!transaction?.isAborted && fetched.batches.push(bytes) === countMax) return { ...fetched, next };
    }
    return fetched;
  }

  recordsOf({ bytes }) {
    return new RecordCursor({ topic: this.topic, partition: this.partition, offset: 0, batches: [bytes] });
  }

  /** The batches before the first one that is undecided, or has a record newer than the time. */
  olderThan(timeMs) {
    const { batches, readableEnd } = this;
    const count = batches.findIndex(
      ({ next, bytes }) => next > readableEnd || readInt64(bytes, format.MAX_TIME_AT) > timeMs,
    );
    return count < 0 ? batches : batches.slice(0, count);
  }

  discardBelow(offset) {
    this.start = Math.max(this.start, offset);
    this.batches = this.batches.filter(({ next }) => next > offset);
  }

  /** Returns how many records have gone. */
  compact({ lagMs, tombstoneMs }) {
    const old = this.olderThan(Date.now() - lagMs);
    const committed = old.filter(({ transaction }) => !transaction?.isAborted);
    const newest = new Map();
    for (const batch of committed) {
      for (const record = this.recordsOf(batch); record.next(); ) newest.set(record.key.text('latin1'), record.offset);
    }
    let removed = 0;
    const kept = committed.filter((batch) => {
      const dropsTombstones = Date.now() >= batch.cleanedAtMs + tombstoneMs;
      const rest = new ByteWriter(batch.bytes.length).range(Span.of(batch.bytes), 0, format.HEADER_BYTES);
      let count = 0;
      for (const record = this.recordsOf(batch); record.next(); ) {
        if (newest.get(record.key.text('latin1')) > record.offset || (!record.value && dropsTombstones)) removed++;
        else {
          rest.span(record.raw);
          count++;
        }
      }
      batch.cleanedAtMs ??= Date.now();
      batch.bytes = rest.view();
      batch.bytes.writeInt32BE(count, format.COUNT_AT);
      return count > 0;
    });
    this.batches = [...kept, ...this.batches.slice(old.length)];
    return removed;
  }
}

export class Broker {
  readonly topics = new Map();
  readonly groups = new Map();
  /** It is called with the records of each batch, as soon as the batch is committed. */
  onCommitted = () => undefined;
  private readonly producers = new Map();
  private topicCount = 0;

  /** `disorder` is the chance that a marker is late, or that a fetch leaves something for the next. */
  constructor(readonly settings = { sessionMs: 10_000, transactionMs: 30_000, disorder: 0 }) {}

  ensureTopic(topic, settings) {
    const known = this.topics.get(topic);
    assertPartitions(topic, known?.partitions.length ?? settings.partitions, settings.partitions);
    const partitions = Array.from({ length: settings.partitions }, (_, number) => new Partition(topic, number));
    this.topics.set(topic, { ...(known ?? { id: `topic-${++this.topicCount}`, partitions }), settings });
  }

  partition({ topic, partition }) {
    const found = this.topics.get(topic)?.partitions[partition];
    if (!found) throw missingTopic(topic);
    return found;
  }

  /** Stores the bytes without copying them, and returns the partition's new end. */
  append({ topic, partition, bytes }, transaction = undefined) {
    const stored = this.partition({ topic, partition });
    writeInt64(bytes, format.BASE_OFFSET_AT, stored.end);
    if (this.topics.get(topic).settings.stamp === 'arrival') format.stampArrival(bytes, Date.now());
    if (transaction && !stored.open.has(transaction)) stored.open.set(transaction, stored.end);
    stored.end = format.nextOffset(bytes);
    const batch = { next: stored.end, bytes, transaction };
    stored.batches.push(batch);
    if (transaction) transaction.written.push([stored, batch]);
    else {
      this.onCommitted([stored.recordsOf(batch)]);
      stored.wake();
    }
    return { topic, partition, offset: stored.end };
  }

  fetch(positions, waitMs) {
    const { disorder } = this.settings;
    const asked = positions.map((position) => ({ stored: this.partition(position), offset: position.offset }));
    for (const { stored, offset } of asked) if (offset > stored.end) throw beyondEnd({ ...stored, offset }, stored.end);
    const isShown = ({ stored }) => stored.hiddenUntilMs <= Date.now();
    const hasRecords = () => asked.some((one) => one.stored.readableEnd > one.offset && isShown(one));
    const read = () => {
      const shown = asked.filter(isShown);
      const chosen = chance(disorder) ? shuffle(shown).slice(0, between(1, shown.length)) : shown;
      return chosen.map(({ stored, offset }) => stored.read(offset, chance(disorder) ? between(1, 3) : Infinity));
    };
    const maxWaitMs = asked.every(isShown) ? waitMs : Math.max(waitMs, HIDDEN_WAIT_MS);
    if (maxWaitMs === 0 || hasRecords()) return read();
    return new Promise((resolve) => {
      const answer = () => {
        clearTimeout(timer);
        for (const { stored } of asked) stored.waiters.delete(check);
        resolve(read());
      };
      const check = () => hasRecords() && answer();
      const timer = setTimeout(answer, maxWaitMs);
      for (const { stored } of asked) stored.waiters.add(check);
    });
  }

  /** Fences the id's last writer, and aborts its transaction. */
  async startProducer(id) {
    if (!this.producers.has(id)) this.producers.set(id, { id, epoch: 0 });
    const producer = this.producers.get(id);
    const epoch = ++producer.epoch;
    this.decide(producer, false);
    await producer.pendingMarkers;
    return { id, epoch };
  }

  async begin(handle, partitions) {
    await this.producerOf(handle).pendingMarkers;
    const producer = this.producerOf(handle);
    const timer = setTimeout(() => this.startProducer(handle.id), this.settings.transactionMs).unref();
    producer.transaction = { partitions: new Set(partitions.map((one) => this.partition(one))), written: [], timer };
  }

  produce(handle, batches) {
    const { transaction } = this.producerOf(handle);
    return batches.map((batch) => this.append(batch, transaction));
  }

  end(handle, isCommit) {
    this.decide(this.producerOf(handle), isCommit);
  }

  /** Compacts and expires what is due. Returns how many records compaction has removed. */
  clean(isChosen = () => true) {
    let removed = 0;
    for (const { settings, partitions } of this.topics.values()) {
      const { cleanup } = settings;
      for (const stored of partitions.filter(isChosen)) {
        if (cleanup.kind === 'compact') removed += stored.compact(cleanup);
        else stored.discardBelow(stored.olderThan(Date.now() - cleanup.retentionMs).at(-1)?.next ?? 0);
      }
    }
    return removed;
  }

  producerOf({ id, epoch }) {
    const producer = this.producers.get(id);
    if (producer.epoch !== epoch) throw fenced(`writer ${id}`);
    return producer;
  }

  private decide(producer, isCommit) {
    const { transaction } = producer;
    if (!transaction) return;
    producer.transaction = undefined;
    clearTimeout(transaction.timer);
    transaction.isAborted = !isCommit;
    if (isCommit) this.onCommitted(transaction.written.map(([stored, batch]) => stored.recordsOf(batch)));
    const late = [];
    for (const stored of transaction.partitions) {
      const mark = () => {
        stored.end++;
        stored.open.delete(transaction);
        stored.wake();
      };
      if (chance(this.settings.disorder)) late.push(new Promise((due) => setTimeout(due, spread(1, 300))).then(mark));
      else mark();
    }
    producer.pendingMarkers = late.length > 0 ? Promise.all(late) : undefined;
  }
}
