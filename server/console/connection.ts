// Polls the overview, and knows whether and why it is out of date.
import type { Overview } from '../../ops/overview.ts';
import { call, type Failure, NO_ANSWER, SILENT } from './api.ts';

/** A poll that is unanswered for this long puts the page out of date, although it may still be answered. */
const PATIENCE_MS = 5000;

export class Connection {
  overview: Overview | undefined;
  failure: Failure | undefined;
  private answeredAtMs = 0;
  private askedAtMs: number | undefined;

  get needsToken(): boolean {
    return this.failure?.status === 401 || this.failure?.status === 403;
  }

  /** This goes by the browser's clock alone, which may differ from the server's. */
  get ageSeconds(): number {
    return (Date.now() - this.answeredAtMs) / 1000;
  }

  /** Says why the page is out of date, if it is. */
  get trouble(): string | undefined {
    if (this.failure?.status === NO_ANSWER) return this.failure.message;
    if (this.failure) return `Evert runs, but cannot give its state: ${this.failure.message}`;
    return this.askedAtMs !== undefined && Date.now() - this.askedAtMs > PATIENCE_MS ? SILENT : undefined;
  }

  /** Does nothing while another poll is under way. */
  async poll(path: string): Promise<void> {
    if (this.askedAtMs !== undefined) return;
    this.askedAtMs = Date.now();
    try {
      this.overview = await call<Overview>(path);
      this.answeredAtMs = Date.now();
      this.failure = undefined;
    } catch (error) {
      this.failure = error as Failure;
    }
    this.askedAtMs = undefined;
  }
}
