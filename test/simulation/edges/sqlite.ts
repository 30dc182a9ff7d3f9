// Stands in for the SQLite driver, with the real one on databases in memory. That of a file outlives its connections.
import { DatabaseSync as Real } from '@photostructure/sqlite';
import { ownDisk, untilDeath, world } from './present.ts';

function create() {
  const database = new Real(':memory:');
  world.atEnd.push(() => database.close());
  return database;
}

export class DatabaseSync {
  private readonly database;
  readonly close;

  constructor(path) {
    this.database = path === '' ? create() : ownDisk().ensure(path, create);
    this.close = untilDeath(() => this.isTransaction && this.exec('ROLLBACK'));
  }

  get isTransaction() {
    return this.database.isTransaction;
  }

  exec(sql) {
    this.database.exec(sql);
  }

  prepare(sql) {
    return this.database.prepare(sql);
  }
}
