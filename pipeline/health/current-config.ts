import { statSync } from 'node:fs';
import { causeOf, type Problem } from '../../base/problem.ts';
import { SECOND_MS } from '../../base/time.ts';
import type { Config } from '../../config/config.ts';
import { loadConfig } from '../../config/load.ts';

/** An edit of an included file or of a schema does not touch the main file. */
const RELOAD_EVERY_MS = 20 * SECOND_MS;

/** The config as it is on disk now, so that a server which has run for long finds the problems that a command finds. */
export class CurrentConfig {
  private problems: Problem[] = [];
  private loadedAtMs = Date.now();
  private modifiedAtMs: number | undefined;

  constructor(private config: Config) {
    this.modifiedAtMs = this.readModifiedTime();
  }

  /** While the file cannot be used, this gives the last config that could. */
  read(): { config: Config; problems: readonly Problem[] } {
    const modifiedAtMs = this.readModifiedTime();
    if (modifiedAtMs !== this.modifiedAtMs || Date.now() - this.loadedAtMs > RELOAD_EVERY_MS) this.reload();
    this.modifiedAtMs = modifiedAtMs;
    return { config: this.config, problems: this.problems };
  }

  private reload(): void {
    const { origin, names } = this.config;
    this.loadedAtMs = Date.now();
    try {
      const loaded = loadConfig(origin.path, origin.env);
      const isSame = loaded.names.namespace === names.namespace;
      const message = 'the config has another namespace than this process runs in';
      this.problems = isSame ? [] : [{ name: 'config', code: 'CONFIG_DIFFERS', message, fix: 'Restart `evert run`.' }];
      if (isSame) this.config = loaded;
    } catch (error) {
      this.problems = [{ name: 'config', ...causeOf(error) }];
    }
  }

  private readModifiedTime(): number | undefined {
    return statSync(this.config.origin.path, { throwIfNoEntry: false })?.mtimeMs;
  }
}
