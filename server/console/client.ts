// The subscription client that users' pages import as /v1/client.js. All of a page's subscriptions share one socket.

type Row = Record<string, unknown>;
type Failure = { readonly code: string; readonly message: string; readonly fix: string };
type Message =
  | { readonly type: 'result'; readonly id: number; readonly rows: Row[] }
  | { readonly type: 'change'; readonly id: number; readonly edits: { at: number; remove: number; insert: Row[] }[] }
  | { readonly type: 'error'; readonly id?: number; readonly error: Failure };

interface Subscription {
  readonly sql: string;
  readonly params: readonly unknown[];
  readonly onRows: (rows: Row[]) => void;
  rows: Row[];
}

export interface Options {
  readonly token?: string;
  /** This is called when the socket opens and when it closes. While it is closed, the rows are out of date. */
  readonly onStatus?: (isConnected: boolean) => void;
  /** By default an error goes to the browser's console. */
  readonly onError?: (error: Error & Failure) => void;
}

export interface Client {
  /** Calls `onRows` with the whole result, at first and after each change. Returns a function that unsubscribes. */
  subscribe(sql: string, params: readonly unknown[], onRows: (rows: Row[]) => void): () => void;
  close(): void;
}

const BACKOFF_MS = { least: 250, most: 10_000 };
const TRANSIENT_CODES = ['INDEX_UNAVAILABLE', 'BACKEND_UNREACHABLE', 'LOG_UNREACHABLE'];

export function connect({ token, onStatus, onError = reportError }: Options = {}): Client {
  const subscriptions = new Map<number, Subscription>();
  let lastId = 0;
  let backoffMs = BACKOFF_MS.least;
  let isClosed = false;
  let socket: WebSocket;

  const send = (message: object): void => {
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
  };
  const sendSubscribe = (id: number): void => {
    const subscription = subscriptions.get(id);
    if (subscription) send({ type: 'subscribe', id, sql: subscription.sql, params: subscription.params });
  };
  const retryLater = (id: number): void => {
    const failed = socket;
    setTimeout(() => {
      // A new socket has already sent every subscription again.
      if (socket === failed) sendSubscribe(id);
    }, BACKOFF_MS.most);
  };
  const fail = (id: number | undefined, error: Failure): void => {
    if (id === undefined) isClosed = true;
    else if (TRANSIENT_CODES.includes(error.code)) retryLater(id);
    else subscriptions.delete(id);
    onError(Object.assign(new Error(), error));
  };
  const receive = (message: Message): void => {
    if (message.type === 'error') {
      fail(message.id, message.error);
      return;
    }
    const subscription = subscriptions.get(message.id);
    if (!subscription) return;
    backoffMs = BACKOFF_MS.least;
    if (message.type === 'result') subscription.rows = message.rows;
    else for (const { at, remove, insert } of message.edits) subscription.rows.splice(at, remove, ...insert);
    subscription.onRows([...subscription.rows]);
  };
  const open = (): void => {
    if (isClosed) return;
    socket = new WebSocket(new URL('subscribe', import.meta.url).href.replace(/^http/, 'ws'));
    socket.onopen = () => {
      if (token) send({ type: 'authenticate', token });
      for (const id of subscriptions.keys()) sendSubscribe(id);
      onStatus?.(true);
    };
    socket.onmessage = ({ data }) => receive(JSON.parse(data));
    socket.onclose = () => {
      setTimeout(open, backoffMs * (0.5 + Math.random()));
      backoffMs = Math.min(BACKOFF_MS.most, 2 * backoffMs);
      onStatus?.(false);
    };
  };
  open();

  return {
    subscribe(sql, params, onRows) {
      const id = ++lastId;
      subscriptions.set(id, { sql, params, onRows, rows: [] });
      sendSubscribe(id);
      return () => {
        if (subscriptions.delete(id)) send({ type: 'unsubscribe', id });
      };
    },
    close() {
      isClosed = true;
      socket.close();
    },
  };
}
