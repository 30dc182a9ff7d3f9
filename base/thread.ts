// Calls the methods of an object that lives in another thread, so that its blocking calls do not block this one.
import { once } from 'node:events';
import { parentPort, type ResourceLimits, Worker } from 'node:worker_threads';
import { type ErrorCode, EvertError, messageOf, named } from './errors.ts';
import { packageFile } from './package-file.ts';

type Methods<Api> = { [Name in keyof Api]: (...args: never[]) => unknown };
type Reply = { result: unknown } | { code?: ErrorCode; message: string; fix?: string };

export class Thread<Api extends Methods<Api>> {
  private readonly worker: Worker;
  /** The thread answers calls in the order in which they were made. */
  private readonly waiting: { resolve(result: unknown): void; reject(error: unknown): void }[] = [];
  /** Why the thread takes no more calls. */
  private end: Error | undefined;

  /** `module` is a compiled file that calls `answerCalls`. */
  constructor(module: string, resourceLimits?: ResourceLimits) {
    this.worker = new Worker(packageFile(module), { execArgv: [], resourceLimits });
    this.worker.on('message', (reply: Reply) => this.settle(reply));
    this.worker.on('error', (error) => this.fail(error));
    this.worker.on('exit', () => this.fail(new Error('its thread has ended')));
    // The thread keeps the process alive only while a call waits for its answer.
    this.worker.unref();
  }

  get hasEnded(): boolean {
    return this.end !== undefined;
  }

  call<Name extends keyof Api>(method: Name, ...args: Parameters<Api[Name]>): Promise<ReturnType<Api[Name]>> {
    return new Promise((resolve, reject) => {
      if (this.end) return reject(this.end);
      this.worker.postMessage([method, args]);
      this.waiting.push({ resolve: resolve as (result: unknown) => void, reject });
      this.worker.ref();
    });
  }

  /** Returns once the calls that were made have been answered. */
  async close(): Promise<void> {
    if (this.end) return;
    this.worker.ref();
    this.end = new Error('its thread is closed');
    this.worker.postMessage(null);
    await once(this.worker, 'exit').catch(() => undefined);
  }

  private settle(reply: Reply): void {
    const { resolve, reject } = this.waiting.shift()!;
    if (this.waiting.length === 0 && !this.end) this.worker.unref();
    if ('result' in reply) resolve(reply.result);
    else reject(reply.code ? new EvertError(reply.code, reply.message, reply.fix!) : new Error(reply.message));
  }

  private fail(error: Error): void {
    this.end ??= error;
    for (const { reject } of this.waiting.splice(0)) reject(error);
  }
}

/** Serves `api` to the parent's `Thread`. Its methods must be synchronous. */
export function answerCalls<Api extends Methods<Api>>(api: Api, onClose: () => void): void {
  const port = parentPort!;
  port.on('message', (call: [keyof Api, never[]] | null) => {
    if (call === null) {
      onClose();
      return port.close();
    }
    try {
      port.postMessage({ result: api[call[0]](...call[1]) } satisfies Reply);
    } catch (thrown) {
      const error = named(thrown);
      // An error that crosses threads loses its class and its own properties, so these are sent as data.
      const { code, fix } = error instanceof EvertError ? error : { code: undefined, fix: undefined };
      port.postMessage({ code, message: messageOf(error), fix } satisfies Reply);
    }
  });
}
