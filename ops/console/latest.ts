import { messageOf } from '../../base/errors.ts';
import { SECOND_MS, withTimeout } from '../../base/time.ts';

const WAIT_MS = SECOND_MS;

/** A value that polls read from the log. They share a read, and one that is slow or fails does not hold them up. */
export class Latest<Value> {
  private value: Value | undefined;
  private error: string | undefined;
  private reading: Promise<void> | undefined;

  constructor(private readonly read: () => Promise<Value>) {}

  /** Gives the last value that could be read, and why the last read failed if it did. */
  async get(): Promise<{ value?: Value; error?: string }> {
    this.reading ??= this.readNow();
    const { reading } = this;
    await withTimeout(WAIT_MS, Error, undefined, () => reading).catch(() => undefined);
    return { value: this.value, error: this.error };
  }

  private async readNow(): Promise<void> {
    try {
      this.value = await this.read();
      this.error = undefined;
    } catch (error) {
      this.error = messageOf(error);
    }
    this.reading = undefined;
  }
}
