// Stand in for the two back ends, through the public `Backend` interface. They keep documents, and do not search.
import { EvertError } from '../../../base/errors.ts';
import { UnsyncedMap } from '../disk.ts';
import { ownDisk, world } from './current-world.ts';

/** The checkpoint is stored among the documents, under an id that no document has. */
const CHECKPOINT = '';

export const generationPath = (id) => `/generations/${id}`;

/** The values of a generation's documents, by id. */
export function documentsIn(stored) {
  const entries = [...(stored?.entries ?? [])].filter(([id, { values }]) => id !== CHECKPOINT && values);
  return new Map(entries.map(([id, { values }]) => [id, values]));
}

class MemoryBackend {
  checkpoint({ id }) {
    return this.ask('read a checkpoint', (disk) => disk.files.get(generationPath(id))?.entries.get(CHECKPOINT));
  }

  page({ id }, afterId = '') {
    return this.ask('read documents', (disk) =>
      [...documentsIn(disk.files.get(generationPath(id)))]
        .flatMap(([id, values]) => (id > afterId ? { id, values } : []))
        .sort((a, b) => (a.id < b.id ? -1 : 1))
        .slice(0, 25),
    );
  }

  drop({ id }) {
    return this.ask('drop', (disk) => disk.remove(generationPath(id)));
  }

  protected async openStored({ id }) {
    const stored = await this.ask('open', (disk) => disk.ensure(generationPath(id), () => new UnsyncedMap()));
    const count = async () => documentsIn(stored).size;
    return [stored, { checkpoint: stored.entries.get(CHECKPOINT), count, close: async () => undefined }];
  }
}

/** It stores on its owner's disk, as SQLite does. Documents and their checkpoint are one transaction. */
class LocalBackend extends MemoryBackend {
  readonly isLocal = true;

  async open(generation) {
    const [stored, writer] = await this.openStored(generation);
    const pending = [];
    const write = (documents) =>
      this.ask('write', () => {
        pending.push(...documents.map((document) => [document.id, document]));
        return [];
      });
    const commit = (checkpoint) =>
      this.ask('commit', () => {
        stored.write([...pending.splice(0), [CHECKPOINT, checkpoint]]);
        if (checkpoint.ready) world.oracle.onShown(documentsIn(stored));
      });
    return { ...writer, write, commit };
  }

  sweep(_, isUnwanted) {
    const disk = ownDisk();
    for (const path of disk.below('/generations')) if (isUnwanted(path.split('/').at(-1))) disk.remove(path);
  }

  protected ask(step, work) {
    return world.network.request(`local index ${step}`, ({ machine }) => work(machine.disk));
  }
}

const unreachable = () => new EvertError('BACKEND_UNREACHABLE', 'the search server did not answer', 'Try again.');

/** It stores on a server, which zombies can reach too. A write shows at once, unless a later offset is stored. */
class ServerBackend extends MemoryBackend {
  readonly isLocal = false;

  async open(generation) {
    const [stored, writer] = await this.openStored(generation);
    const write = (documents) =>
      this.ask('write', () => {
        for (const document of documents)
          if (!(stored.entries.get(document.id)?.offset > document.offset)) stored.write([[document.id, document]]);
        return [];
      });
    return {
      ...writer,
      write,
      commit: (checkpoint) => this.ask('commit', () => stored.write([[CHECKPOINT, checkpoint]])),
    };
  }

  async point({ index, id }, { confirm }) {
    const before = await this.ask('read the alias', ({ files }) => files.get(index));
    if (before === id) return;
    await confirm();
    await this.ask('swap the alias', ({ files }) => {
      if (files.get(index) !== before || !files.has(generationPath(id))) throw unreachable();
      files.set(index, id);
    });
  }

  protected ask(step, work) {
    return world.network.request(`search server ${step}`, () => work(world.searchServer), unreachable);
  }
}

/** Any back end that has a name is the search server. */
export class SimulatedBackends {
  readonly sqlite = new LocalBackend();
  private readonly server = new ServerBackend();

  async get(name) {
    return name === undefined ? this.sqlite : this.server;
  }

  close() {}
}
