import { between } from './random.ts';

/** A machine's files, by path. Besides a text, a file may be a whole LevelDB, SQLite database or generation. */
export class Disk {
  readonly files = new Map();
  /** The folders of the LevelDBs that a process has open, and so has locked. */
  readonly openLevels = new Set();

  below(path) {
    return [...this.files.keys()].filter((other) => other.startsWith(`${path}/`));
  }

  remove(path) {
    for (const gone of [path, ...this.below(path)]) this.files.delete(gone);
  }

  /** The file, which `create` makes if it is not there. */
  ensure(path, create) {
    if (!this.files.has(path)) this.files.set(path, create());
    return this.files.get(path);
  }

  /** Tables and generations are written without a sync, so each loses some of its last writes. */
  losePower() {
    for (const file of this.files.values()) if (file instanceof UnsyncedMap) file.undo(between(0, 4));
  }
}

/** Entries that change in atomic writes. */
export class UnsyncedMap {
  readonly entries = new Map();
  private readonly undoings = [];

  /** An undefined value deletes. */
  write(changes) {
    this.undoings.push(changes.map(([key]) => [key, this.entries.get(key)]));
    this.apply(changes);
  }

  undo(count) {
    for (let left = count; left > 0; left--) this.apply(this.undoings.pop() ?? []);
  }

  private apply(changes) {
    for (const [key, value] of changes) value === undefined ? this.entries.delete(key) : this.entries.set(key, value);
  }
}
