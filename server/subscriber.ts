// Serves one WebSocket connection and the subscriptions that it carries.

import type { WebSocket } from 'ws';
import { z } from 'zod';
import { EvertError } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import { SECOND_MS } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import { Select } from '../query/select/select.ts';
import type { Subscriptions } from '../query/subscriptions/subscriptions.ts';
import { HttpError, parseInput, toHttpError } from './http-error.ts';
import { SQL_AND_PARAMS } from './query-route.ts';

const SUBSCRIPTIONS_MAX = 100;
const UNSENT_BYTES_MAX = 8 * 2 ** 20;
/** A client must answer each ping before the next is due. */
const PING_INTERVAL_MS = 30 * SECOND_MS;
const MESSAGES_PER_INTERVAL_MAX = 3000;
const POLICY_VIOLATION = 1008;

const id = z.union([z.string().max(100), z.int()], 'it is not a text of up to 100 characters, or a whole number');
const ANY_MESSAGE = z.object({ type: z.enum(['authenticate', 'subscribe', 'unsubscribe']) });
const AUTHENTICATE = z.strictObject({ type: z.string(), token: z.string() });
const UNSUBSCRIBE = z.strictObject({ type: z.string(), id });
const SUBSCRIBE = UNSUBSCRIBE.extend(SQL_AND_PARAMS);

type Id = z.output<typeof id>;

export interface SocketAccess {
  /** This is true if the handshake has already shown the right to query. */
  readonly isAuthorized: boolean;
  /** Throws unless the token gives that right. */
  checkToken(token: string): void;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new EvertError('BAD_USAGE', 'a message is not valid JSON', 'Correct it.');
  }
}

export class Subscriber {
  private readonly unsubscribers = new Map<Id, () => void>();
  private isAuthorized: boolean;
  private hasAnsweredPing = true;
  private messagesInInterval = 0;

  constructor(
    private readonly socket: WebSocket,
    private readonly access: SocketAccess,
    private readonly subscriptions: Subscriptions,
    private readonly logger: Logger,
  ) {
    this.isAuthorized = access.isAuthorized;
  }

  serve(): void {
    const { socket } = this;
    const pingTimer = setInterval(() => {
      if (this.hasAnsweredPing) socket.ping();
      else socket.terminate();
      this.hasAnsweredPing = false;
      this.messagesInInterval = 0;
    }, PING_INTERVAL_MS);
    const tokenTimer = setTimeout(() => {
      if (!this.isAuthorized) this.refuse(noToken());
    }, tuning.socketTokenWaitMs);
    socket.on('message', (data) => {
      if (this.countMessage()) this.receive(String(data));
    });
    // Pings count as messages, because their pongs would pile up for a client that does not read.
    socket.on('ping', () => this.countMessage());
    socket.on('pong', () => {
      this.hasAnsweredPing = true;
    });
    // An error means that the client sent a malformed frame, and ws then closes the socket itself.
    socket.on('error', () => undefined);
    socket.on('close', () => {
      clearInterval(pingTimer);
      clearTimeout(tokenTimer);
      for (const unsubscribe of this.unsubscribers.values()) unsubscribe();
    });
  }

  /** Closes the connection if the client sends too fast. Returns whether the connection is still open. */
  private countMessage(): boolean {
    if (++this.messagesInInterval > MESSAGES_PER_INTERVAL_MAX) {
      const problem = `the client has sent more than ${MESSAGES_PER_INTERVAL_MAX} messages in ${PING_INTERVAL_MS / SECOND_MS} seconds`;
      this.refuse(HttpError.of(429, 'OVERLOADED', problem, 'Send fewer.'));
    }
    return this.socket.readyState === this.socket.OPEN;
  }

  private receive(text: string): void {
    try {
      const message = parse(text);
      const { type } = parseInput(ANY_MESSAGE, message, 'a message');
      if (type === 'authenticate') this.access.checkToken(parseInput(AUTHENTICATE, message, 'a message').token);
      else if (!this.isAuthorized) throw noToken();
      else if (type === 'unsubscribe') this.unsubscribe(parseInput(UNSUBSCRIBE, message, 'a message').id);
      else this.subscribe(parseInput(z.object({ id }), message, 'a message').id, message);
      this.isAuthorized = true;
    } catch (error) {
      this.refuse(error);
    }
  }

  private subscribe(id: Id, message: unknown): void {
    if (this.unsubscribers.has(id))
      throw new EvertError('BAD_USAGE', 'an id is in use already', 'Give each subscription its own.');
    const idField = `"id":${JSON.stringify(id)}`;
    const onError = (error: unknown): void => {
      this.unsubscribe(id);
      this.sendError(error, id);
    };
    try {
      const { sql, params } = parseInput(SUBSCRIBE, message, 'a message');
      if (this.unsubscribers.size >= SUBSCRIPTIONS_MAX)
        throw new EvertError(
          'BAD_USAGE',
          `a connection may have ${SUBSCRIPTIONS_MAX} subscriptions`,
          'End some first.',
        );
      const unsubscribe = this.subscriptions.add(new Select(sql, params), {
        onResult: (rows) => this.send(`{"type":"result",${idField},"rows":[${rows.join()}]}`),
        onChange: (edits) => this.send(`{"type":"change",${idField},"edits":${edits}}`),
        onError,
      });
      this.unsubscribers.set(id, unsubscribe);
    } catch (error) {
      onError(error);
    }
  }

  private unsubscribe(id: Id): void {
    this.unsubscribers.get(id)?.();
    this.unsubscribers.delete(id);
  }

  private send(text: string): void {
    const { socket } = this;
    if (socket.readyState !== socket.OPEN) return;
    if (socket.bufferedAmount > UNSENT_BYTES_MAX) {
      // A closing frame would only queue up behind the rest.
      socket.terminate();
      this.logger('server', 'a subscriber is cut off, since it has left more than 8 MB unread');
    } else socket.send(text);
  }

  private sendError(error: unknown, id?: Id): void {
    if (this.socket.readyState === this.socket.OPEN)
      this.send(JSON.stringify({ type: 'error', id, ...(toHttpError(error, this.logger).body as object) }));
  }

  private refuse(error: unknown): void {
    this.sendError(error);
    this.socket.close(POLICY_VIOLATION);
  }
}

function noToken(): HttpError {
  const fix = 'Send {"type": "authenticate", "token": TOKEN} first.';
  return HttpError.of(401, 'NO_TOKEN', 'the connection has no token', fix);
}
