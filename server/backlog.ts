import type { ServerResponse } from 'node:http';
import { noteGarbage } from '../base/garbage.ts';
import { MINUTE_MS } from '../base/time.ts';
import { SMALL_RESULT_SIZE } from '../indexers/backends/result-size.ts';
import { HttpError } from './http-error.ts';
import type { Reply } from './routes.ts';

const BYTES_MAX = 64 * 2 ** 20;
/** A smaller response is always sent, because it may report a change that has already been made. */
const LARGE_BYTES = 2 ** 18;
const STALL_TIMEOUT_MS = MINUTE_MS;

/** Bounds the memory of large responses that clients have not read yet. */
export class Backlog {
  private bytes = 0;

  /** Counts the reply's bytes until they are sent or the connection closes. Throws a 429 if there is no room. */
  reserve(reply: Reply, response: ServerResponse): Reply {
    const bytes = reply.sizeBytes;
    const { socket } = response.req;
    if (bytes > SMALL_RESULT_SIZE) noteGarbage(bytes);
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
    response.setTimeout(STALL_TIMEOUT_MS).once('finish', release);
    return reply;
  }
}
