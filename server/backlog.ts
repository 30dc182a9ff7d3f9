import type { ServerResponse } from 'node:http';
import { MINUTE_MS } from '../base/time.ts';
import { HttpError } from './http-error.ts';
import type { Reply } from './routes.ts';

const BYTES_MAX = 128 * 2 ** 20;
/** A smaller answer is always sent, since it may tell of something that has been done. */
const LARGE_BYTES = 2 ** 18;
const STALL_MS = MINUTE_MS;

/** Bounds the large answers that clients have yet to read. */
export class Backlog {
  private bytes = 0;

  admit(reply: Reply, response: ServerResponse): Reply {
    const bytes = Buffer.byteLength(reply.body);
    const { socket } = response.req;
    if (bytes < LARGE_BYTES || socket.destroyed) return reply;
    if (this.bytes >= BYTES_MAX) {
      const problem = `${BYTES_MAX / 2 ** 20} MB of answers are waiting to be read`;
      throw HttpError.of(429, 'OVERLOADED', problem, 'Ask again soon, or for fewer rows.');
    }
    this.bytes += bytes;
    const release = (): void => {
      this.bytes -= bytes;
      socket.off('close', release);
      response.off('finish', release);
    };
    socket.once('close', release);
    response.setTimeout(STALL_MS).once('finish', release);
    return reply;
  }
}
