// A back end of one's own: each document is a JSON file, and FOLDER/INDEX is a link to the live generation.
// It shows the interface, and suits a few thousand documents with short ids.
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, readlink, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

const readJson = async (path) => (existsSync(path) ? JSON.parse(await readFile(path, 'utf8')) : undefined);

async function writeJson(path, value) {
  await writeFile(`${path}.draft`, JSON.stringify(value));
  await rename(`${path}.draft`, path);
}

/** @returns {import('evert').Backend} */
export default function folderBackend({ folder }) {
  const folderOf = (generation) => join(folder, generation.id);
  const fileOf = (generation, id) => join(folderOf(generation), `${encodeURIComponent(id)}.json`);
  const checkpointOf = (generation) => join(folderOf(generation), 'checkpoint');
  const idsOf = async (generation) =>
    (await readdir(folderOf(generation))).flatMap((name) =>
      name.endsWith('.json') ? decodeURIComponent(name.slice(0, -5)) : [],
    );

  return {
    isLocal: true,
    async open(generation) {
      await mkdir(folderOf(generation), { recursive: true });
      return {
        checkpoint: await readJson(checkpointOf(generation)),
        async write(documents) {
          for (const { id, values } of documents) {
            if (!values) await rm(fileOf(generation, id), { force: true });
            else
              await writeJson(
                fileOf(generation, id),
                Object.fromEntries(generation.fields.map(({ path }, at) => [path, values[at]])),
              );
          }
          return [];
        },
        commit: (checkpoint) => writeJson(checkpointOf(generation), checkpoint),
        count: async () => (await idsOf(generation)).length,
        close: async () => undefined,
      };
    },
    checkpoint: (generation) => readJson(checkpointOf(generation)),
    async page(generation, afterId) {
      const documents = [];
      for (const id of (await idsOf(generation)).filter((other) => afterId === undefined || other > afterId).sort()) {
        const document = await readJson(fileOf(generation, id));
        if (document) documents.push({ id, values: generation.fields.map(({ path }) => document[path]) });
      }
      return documents;
    },
    async point(generation, { confirm }) {
      const link = join(folder, generation.index);
      if ((await readlink(link).catch(() => undefined)) === generation.id) return;
      await confirm();
      await rm(`${link}.draft`, { force: true });
      await symlink(generation.id, `${link}.draft`);
      await rename(`${link}.draft`, link);
    },
    drop: (generation) => rm(folderOf(generation), { recursive: true, force: true }),
  };
}
