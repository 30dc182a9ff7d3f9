// Loads what a page needs besides the overview, when the page first draws it.
import { call } from './api.ts';

export interface Resource<Value> {
  readonly value?: Value;
  readonly error?: string;
}

interface Entry extends Resource<unknown> {
  readonly version: string;
  readonly atMs: number;
  readonly isLoading?: boolean;
}

const RETRY_AFTER_MS = 5000;

export class Resources {
  private entries = new Map<string, Entry>();

  constructor(private readonly onLoad: () => void) {}

  /** It is loaded again when `version` changes or `ageMsMax` has passed. Meanwhile the old value is given. */
  get<Value>(path: string, version = '', ageMsMax = Infinity): Resource<Value> {
    const entry = this.entries.get(path);
    const isOld = entry && Date.now() - entry.atMs > (entry.error ? RETRY_AFTER_MS : ageMsMax);
    if (!entry?.isLoading && (isOld || entry?.version !== version)) void this.load(path, version);
    return (entry ?? {}) as Resource<Value>;
  }

  clear(): void {
    this.entries = new Map();
  }

  private async load(path: string, version: string): Promise<void> {
    const { entries } = this;
    const old = entries.get(path);
    entries.set(path, { ...old, version, atMs: Date.now(), isLoading: true });
    const result = await call(path).then(
      (value) => ({ value }),
      (error: Error) => ({ value: old?.value, error: error.message }),
    );
    entries.set(path, { ...result, version, atMs: Date.now() });
    this.onLoad();
  }
}
