// The replication connection. With its defaults the library confirms rows that we have not stored, and its parser
// rounds values, so it gets a plugin that takes raw bytes, and confirms only what we tell it to.

import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import pg from 'pg';
import { LogicalReplicationService } from 'pg-logical-replication';
import { ByteWriter } from '../../base/bytes.ts';
import { Bell } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import { clientConfig, databaseError, SESSION_SETTINGS } from './database.ts';
import { formatLsn, type Lsn } from './lsn.ts';
import { TAG } from './pgoutput.ts';

/** Well within any wal_sender_timeout. A paused socket reads no keepalive, so we do not wait to be asked. */
const CONFIRM_EVERY_MS = 500;

const FULL_CHUNK_BYTES = 2 ** 16;
const TRICKLE_BYTES = 1024;
const REST_MS = 1;

/** The library listens for errors only once it has connected, so one that came with the greeting would end the process. */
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
  private readonly arrived = new Bell();
  /** Messages, each behind its length. They are copied, because pg reuses its buffers. */
  private queue = new ByteWriter(2 ** 16);
  private lastCommitEnd = 0;
  private socket: Duplex | undefined;
  private failure: unknown;

  /** `durable` says how far the log has the changes. */
  constructor(
    url: string,
    slot: string,
    private readonly durable: () => Lsn,
  ) {
    this.service = new Service(clientConfig(url), { acknowledge: { auto: false, timeoutSeconds: 0 } });
    let settle = (): void => undefined;
    this.connecting = new Promise((resolve) => {
      settle = resolve;
    });
    const fail = (error: unknown): void => {
      settle();
      this.failure ??= databaseError('stream changes', error);
      this.arrived.ring();
    };
    const start = async (client: pg.Client): Promise<void> => {
      settle();
      this.socket = client.connection.stream;
      this.socket.on('data', (chunk: Buffer) => this.rest(chunk.length));
      await client.query(SESSION_SETTINGS);
      const options = `proto_version '1', publication_names '${slot}', messages 'true'`;
      await client.query(`START_REPLICATION SLOT ${slot} LOGICAL ${formatLsn(durable())} (${options})`);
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

  /** The messages up to the last commit, or else part of a large transaction. Empty when none came in time. */
  async take(waitMs: number): Promise<Buffer> {
    if (this.lastCommitEnd === 0 && !this.isFull && !this.failure) await this.arrived.wait(waitMs);
    if (this.failure) throw this.failure;
    const { buffer, end } = this.queue;
    const taken = this.lastCommitEnd || (this.isFull ? end : 0);
    if (taken > 0)
      this.queue = new ByteWriter(Math.min(2 * end, tuning.connectorCommitBytes + 2 ** 17)).range(
        this.queue,
        taken,
        end,
      );
    this.lastCommitEnd = 0;
    this.socket?.resume();
    return buffer.subarray(0, taken);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    // The library would go on to connect after it was stopped, and hold the slot.
    await this.connecting;
    this.confirm();
    this.socket?.resume();
    await this.service.stop();
  }

  private enqueue(message: Buffer): void {
    const at = this.queue.int32(message.length).reserve(message.length);
    this.queue.buffer.set(message, at);
    if (message[0] === TAG.commit) this.lastCommitEnd = this.queue.end;
    if (this.isFull) this.socket?.pause();
    if (message[0] === TAG.commit || this.isFull) this.arrived.ring();
  }

  /** Postgres sends each message by itself. Reading them as they come would cost a system call for each. */
  private rest(chunkBytes: number): void {
    const isTrickle = this.queue.length < TRICKLE_BYTES;
    if (isTrickle || chunkBytes >= FULL_CHUNK_BYTES) return;
    const socket = this.socket as Socket & { _handle?: { readStop(): void; readStart(): void } };
    socket._handle?.readStop();
    setTimeout(() => socket._handle?.readStart(), REST_MS);
  }

  private confirm(): void {
    // The library adds one, and a commit that begins at that very byte would be skipped.
    void this.service.acknowledge(formatLsn(this.durable() - 1n));
  }
}
