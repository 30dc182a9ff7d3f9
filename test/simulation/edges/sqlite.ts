// Stands in for the SQLite driver, with the real one on databases in memory. A file's database outlives its
// connections.
import { DatabaseSync as Real } from '@photostructure/sqlite';
import { ownDisk, untilDeath, world } from './current-world.ts';

function createFile() {
  const database = new Real(':memory:');
  world.atEnd.push(() => database.close());
  return { database, lockHolder: undefined };
}

/** A connection holds its file's lock while it has a transaction open. The product's local locks rest on that. */
export class DatabaseSync {
  private readonly file;
  readonly close;

  constructor(path) {
    this.file = path === '' ? createFile() : ownDisk().ensure(path, createFile);
    this.close = untilDeath(() => this.isTransaction && this.exec('ROLLBACK'));
  }

  get isTransaction() {
    return this.file.lockHolder === this;
  }

  exec(sql) {
    const { file } = this;
    if (file.lockHolder && file.lockHolder !== this) throw new Error('database is locked');
    try {
      file.database.exec(sql);
    } finally {
      file.lockHolder = file.database.isTransaction ? this : undefined;
    }
  }

  prepare(sql) {
    return this.file.database.prepare(sql);
  }
}
