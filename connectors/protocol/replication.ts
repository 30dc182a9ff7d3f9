// The replication connection. With its defaults the library confirms rows that we have not stored, and its parser
// rounds values, so it gets a plugin that takes raw bytes, and confirms only the LSNs that we give it.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import pg from 'pg';
import { LogicalReplicationService } from 'pg-logical-replication';
import { ByteWriter } from '../../base/bytes.ts';
import { every, Notifier } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import { clientConfig, databaseError, SESSION_SETTINGS } from './database.ts';
import { formatLsn, type Lsn } from './lsn.ts';
import { TAG } from './pgoutput.ts';
import { watchSilence } from './silence.ts';

/** A paused socket reads no keepalive, so we confirm unasked, and well within any wal_sender_timeout. */
const CONFIRM_EVERY_MS = 500;

const FULL_CHUNK_BYTES = 2 ** 16;
const TRICKLE_BYTES = 1024;
const READ_PAUSE_MS = 1;

/**
 * Only the connector's owner streams, so a walsender of Evert's that holds the slot is left over from a connection that
 * has died. Postgres itself would end it only after wal_sender_timeout.
 */
async function setUpAndFreeSlot(client: pg.Client, slot: string): Promise<void> {
  const holders = `SELECT pid FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
    WHERE slot_name = '${slot}' AND usename = session_user AND application_name = current_setting('application_name')`;
  const results: pg.QueryResult[] = [await client.query(`${SESSION_SETTINGS}; ${holders}`)].flat();
  // If the role may not end it, the start of the stream says that the slot is in use.
  for (const { pid } of results.at(-1)!.rows)
    await client.query(`SELECT pg_terminate_backend(${Number(pid)}, 1000)`).catch(() => undefined);
}

/** The library listens for errors only after connecting, so one that came with the greeting would end the process. */
// @ts-expect-error: `client` is private to the library, whose version is pinned.
class Service extends LogicalReplicationService {
  override async client(): Promise<[pg.Client, pg.Connection]> {
    const client = new pg.Client({ ...this.clientConfig, replication: 'database' } as pg.ClientConfig);
    client.on('error', (error) => this.emit('error', error));
    Object.assign(this, { _client: client, _connection: client.connection });
    await client.connect();
    return [client, client.connection];
  }
}

export class Replication {
  private readonly service: Service;
  private readonly connecting: Promise<void>;
  private readonly timer: NodeJS.Timeout;
  private readonly arrived = new Notifier();
  /** It holds the messages, each behind its length. They are copied, because pg reuses its buffers. */
  private queue = new ByteWriter(2 ** 16);
  /** Where the last commit message in the queue ends, or 0 if there is none. */
  private lastCommitEnd = 0;
  private socket: Duplex | undefined;
  private failure: unknown;
  private stopWatching: (() => void) | undefined;
  /** An idle walsender says nothing unless it is asked to answer. */
  private readonly isPingDue = every(tuning.postgresSilenceMs / 3);

  /** The stream starts at `confirmableLsn`. It is called again for each confirmation to the slot. */
  constructor(
    url: string,
    slot: string,
    private readonly confirmableLsn: () => Lsn,
  ) {
    this.service = new Service(clientConfig(url), { acknowledge: { auto: false, timeoutSeconds: 0 } });
    let settle = (): void => undefined;
    this.connecting = new Promise((resolve) => {
      settle = resolve;
    });
    const fail = (error: unknown): void => {
      settle();
      this.failure ??= databaseError('stream changes', error);
      this.arrived.notifyAll();
    };
    const start = async (client: pg.Client): Promise<void> => {
      settle();
      this.socket = client.connection.stream;
      this.socket.on('data', (chunk: Buffer) => this.pauseReading(chunk.length));
      this.stopWatching = watchSilence(client, clientConfig(url), () => true);
      await setUpAndFreeSlot(client, slot);
      const options = `proto_version '1', publication_names '${slot}', messages 'true'`;
      await client.query(`START_REPLICATION SLOT ${slot} LOGICAL ${formatLsn(confirmableLsn())} (${options})`);
    };
    const plugin = { name: 'pgoutput', options: undefined, start, parse: (message: Buffer) => this.enqueue(message) };
    this.service.on('error', fail);
    this.service.subscribe(plugin, slot).then(() => fail(new Error('the server ended the stream')), fail);
    this.timer = setInterval(() => this.confirm(), CONFIRM_EVERY_MS);
  }

  /** Whether there is enough for a commit without waiting for more. */
  get isFull(): boolean {
    return this.queue.length >= tuning.connectorCommitBytes;
  }

  /** Gives the messages up to the last commit, or else part of a large transaction, or nothing after `waitMs`. */
  async take(waitMs: number): Promise<Buffer> {
    if (this.lastCommitEnd === 0 && !this.isFull && !this.failure) await this.arrived.wait(waitMs);
    if (this.failure) throw this.failure;
    const { buffer, end } = this.queue;
    const taken = this.lastCommitEnd || (this.isFull ? end : 0);
    if (taken > 0) {
      const capacity = Math.min(2 * end, tuning.connectorCommitBytes + 2 ** 17);
      this.queue = new ByteWriter(capacity).range(this.queue, taken, end);
    }
    this.lastCommitEnd = 0;
    this.socket?.resume();
    return buffer.subarray(0, taken);
  }

  /** Confirms once more, and frees the slot. */
  async close(): Promise<void> {
    clearInterval(this.timer);
    // If the library were stopped while it connects, it would connect all the same, and hold the slot.
    await this.connecting;
    this.confirm();
    this.socket?.resume();
    // The watch goes on meanwhile, since a silent server would never hang up.
    await this.service.stop().finally(this.stopWatching);
  }

  private enqueue(message: Buffer): void {
    const at = this.queue.int32(message.length).reserve(message.length);
    this.queue.buffer.set(message, at);
    if (message[0] === TAG.commit) this.lastCommitEnd = this.queue.end;
    if (this.isFull) this.socket?.pause();
    if (message[0] === TAG.commit || this.isFull) this.arrived.notifyAll();
  }

  /** Postgres sends each message by itself. A short pause lets them pile up, so one system call reads many. */
  private pauseReading(chunkBytes: number): void {
    const isTrickle = this.queue.length < TRICKLE_BYTES;
    if (isTrickle || chunkBytes >= FULL_CHUNK_BYTES) return;
    const socket = this.socket as Socket & { _handle?: { readStop(): void; readStart(): void } };
    socket._handle?.readStop();
    setTimeout(() => socket._handle?.readStart(), READ_PAUSE_MS);
  }

  private confirm(): void {
    // The library adds one to the LSN, and Postgres would then skip a commit that begins at exactly our LSN.
    void this.service.acknowledge(formatLsn(this.confirmableLsn() - 1n), this.isPingDue());
  }
}
