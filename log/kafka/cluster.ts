import { EvertError, messageOf } from '../../base/errors.ts';
import { type Backoff, retry } from '../../base/retry.ts';
import { tuning } from '../../base/tuning.ts';
import type { Partition } from '../log.ts';
import { Connection, ConnectionLost, type KafkaOptions, protocolError } from './connection.ts';
import { groupBy } from './wire.ts';

/** The error codes of Kafka's protocol that Evert acts on. */
export const CODE = {
  offsetOutOfRange: 1,
  unknownTopic: 3,
  leaderNotAvailable: 5,
  illegalGeneration: 22,
  unknownMember: 25,
  rebalancing: 27,
  topicExists: 36,
  concurrentTransactions: 51,
  fencedInstance: 82,
} as const;

/** These say that the writer has lost its producer epoch or its group membership, to a successor or by a time-out. */
const FENCING_CODES = new Set([22, 25, 27, 45, 47, 48, 49, 59, 82, 90]);
const RETRY_DELAYS = { firstDelayMs: 1, delayMsMax: 500 };
const CONCURRENT_TRANSACTIONS_DELAY_MS = 10;

export function codeOf(error: unknown): number | undefined {
  const { code } = error as { code?: unknown };
  return typeof code === 'number' ? code : undefined;
}

function isRetriable(error: unknown): boolean {
  return error instanceof ConnectionLost || (error as { retriable?: boolean }).retriable === true;
}

export function throwIfFailed(errorCode: number, detail: string): void {
  if (errorCode === 0) return;
  const error = protocolError(errorCode);
  error.message += ` (${detail})`;
  throw error;
}

/**
 * Connections to the brokers, and the cached leader of each partition.
 * A broker answers a socket's requests in turn, so each reader, writer and group needs a Cluster of its own.
 */
export class Cluster {
  /** Whether a request has been sent again. Its first copy may still reach the broker, however late. */
  hasResentRequest = false;
  private readonly connections = new Map<string, Connection>();
  private readonly leaders = new Map<string, (string | undefined)[]>();
  private readonly known: string[];
  private readonly closing = new AbortController();

  constructor(
    readonly options: KafkaOptions,
    private readonly onClose?: () => void,
  ) {
    this.known = [...options.brokers];
  }

  to(address: string): Connection {
    if (this.closing.signal.aborted) throw new ConnectionLost('the log is closed');
    let connection = this.connections.get(address);
    if (!connection || connection.lost) {
      connection = new Connection(address, this.options);
      this.connections.set(address, connection);
    }
    return connection;
  }

  /** Asks each known broker in turn until one answers. */
  async askAny<Reply>(ask: (connection: Connection) => Promise<Reply>): Promise<Reply> {
    for (let left = this.known.length; ; left--) {
      try {
        return await ask(this.to(this.known[0]!));
      } catch (error) {
        if (!(error instanceof ConnectionLost) || left <= 1) throw error;
        this.known.push(this.known.shift()!);
      }
    }
  }

  /** The address of each partition's leader, fresh from a broker. */
  async lookUp(topic: string): Promise<(string | undefined)[]> {
    const metadata = await this.askAny((connection) => connection.call((broker) => broker.metadata([topic])));
    const addresses = new Map(metadata.brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`]));
    for (const address of addresses.values()) if (!this.known.includes(address)) this.known.push(address);
    const partitions = metadata.topicMetadata[0]!.partitionMetadata.sort((a, b) => a.partitionId - b.partitionId);
    const leaders = partitions.map(({ leader }) => addresses.get(leader));
    this.leaders.set(topic, leaders);
    return leaders;
  }

  /** Groups the items by the address of their partition's leader. */
  async byLeader<Item extends Partition>(items: readonly Item[]): Promise<Map<string, Item[]>> {
    const leaders = new Map<string, (string | undefined)[]>();
    for (const { topic } of items) {
      if (!leaders.has(topic)) leaders.set(topic, this.leaders.get(topic) ?? (await this.lookUp(topic)));
    }
    return groupBy(items, ({ topic, partition }) => {
      const leader = leaders.get(topic)![partition];
      if (!leader) throwIfFailed(CODE.leaderNotAvailable, `${topic}, partition ${partition}`);
      return leader!;
    });
  }

  /** Repeats `attempt` through lost connections and moved leaders, for a bounded time. */
  async retrying<Result>(
    what: string,
    attempt: () => Promise<Result>,
    forMs = tuning.kafkaRetryForMs,
  ): Promise<Result> {
    const onRetry = (error: unknown, backoff: Backoff): void => {
      if (error instanceof ConnectionLost) this.hasResentRequest = true;
      // This error only says that the last commit's markers are still being written, which takes milliseconds.
      if (codeOf(error) === CODE.concurrentTransactions) backoff.shortenTo(CONCURRENT_TRANSACTIONS_DELAY_MS);
      else this.leaders.clear();
    };
    try {
      return await retry(attempt, { ...RETRY_DELAYS, forMs }, { isRetriable, onRetry, signal: this.closing.signal });
    } catch (error) {
      throw translate(what, error);
    }
  }

  close(): void {
    this.closing.abort();
    for (const connection of this.connections.values()) connection.close();
    this.onClose?.();
  }
}

/** Turns a failure of kafkajs or of a broker into an EvertError, and leaves any other as it is. */
function translate(what: string, cause: unknown): unknown {
  if (isRetriable(cause)) {
    const fix = 'Check log.kafka.brokers, the network and the brokers.';
    return new EvertError('LOG_UNREACHABLE', `could not ${what} on Kafka: ${messageOf(cause)}`, fix, { cause });
  }
  if (FENCING_CODES.has(codeOf(cause) ?? 0)) {
    const fix = 'Another process has taken over, or this one stalled for too long.';
    return new EvertError('FENCED', `could not ${what} on Kafka: this writer is fenced`, fix, { cause });
  }
  if (!(cause instanceof Error && cause.name.startsWith('KafkaJS'))) return cause;
  const fix = "Check the credentials, the ACLs and the topic's settings.";
  return new EvertError('LOG_REFUSED', `Kafka refused to ${what}: ${cause.message}`, fix, { cause });
}
