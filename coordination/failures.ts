import type { Problem } from '../base/problem.ts';

/** This bounds what is remembered of a part whose every attempt logs something new. */
const LINES_MAX = 200;

interface Entry {
  problem: Problem;
  commits: number;
  readonly lines: Set<string>;
}

/**
 * What fails in this process. It is known even while the log cannot be written, and an entry stays through the next
 * attempts until one has proved to work. A part's key is its progress topic.
 */
export class Failures {
  private readonly entries = new Map<string, Entry>();

  list(): Problem[] {
    return [...this.entries.values()].map(({ problem }) => problem);
  }

  get(key: string): Problem | undefined {
    return this.entries.get(key)?.problem;
  }

  set(key: string, problem: Problem): void {
    this.entries.set(key, { problem, commits: 0, lines: this.entries.get(key)?.lines ?? new Set() });
  }

  delete(key: string): boolean {
    return this.entries.delete(key);
  }

  countCommit(key: string): void {
    const entry = this.entries.get(key);
    if (entry) entry.commits++;
  }

  /** Whether the part has committed since it last failed. */
  hasCommitted(key: string): boolean {
    return Boolean(this.entries.get(key)?.commits);
  }

  /** Whether a failing part has logged this line before, as each of its attempts would. */
  isRepeatedLine(name: string, line: string): boolean {
    const lines = [...this.entries.values()].find(({ problem }) => problem.name === name)?.lines;
    if (lines?.has(line)) return true;
    if (lines?.size === LINES_MAX) lines.clear();
    lines?.add(line);
    return false;
  }
}
