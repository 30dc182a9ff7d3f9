// Writes pinned/VERSION/ from that release's own build. Run it as `npx tsx test/release/pin.ts VERSION [NAME...]`.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Document, stringify, visit } from 'yaml';
import { startPostgres } from '../../dev/postgres.ts';
import { buildRelease, RELEASES } from '../../dev/release.ts';
import { createScratchDatabase } from '../../dev/scratch-database.ts';
import { readOutputs } from './outputs.ts';
import { pinnedPath } from './pinned.ts';
import { makeSeed, readPlans } from './plans.ts';
import { readCommands, readConfigKeys, readErrorCodes, readExports, readRoutes } from './surface.ts';

const [version, ...names] = process.argv.slice(2);
const release = RELEASES.find((known) => known.version === version);
if (!release) throw new Error(`Name one of the releases: ${RELEASES.map((known) => known.version).join(', ')}.`);
const build = buildRelease(release);

async function withDatabase(work) {
  const postgres = await startPostgres();
  try {
    const database = await createScratchDatabase(postgres.address);
    return await work(database).finally(database.drop);
  } finally {
    await postgres.stop();
  }
}

/** A new seed has new ids, which changes every pinned store. So it is made only when its file has been deleted. */
async function seed() {
  const path = pinnedPath(release, 'seed.sqlite.gz');
  if (!existsSync(path)) writeFileSync(path, await withDatabase((database) => makeSeed(build, database)));
  return readFileSync(path);
}

/** The codes that the release's manual promises. */
async function errorCodes() {
  const section = readFileSync(join(build, 'docs/commands.md'), 'utf8').split('\n## Errors')[1].split('\n## ')[0];
  const held = await readErrorCodes(build);
  const codes = [...section.matchAll(/`([A-Z][A-Z_]+)`/g)].map(([, code]) => code).sort();
  const absent = codes.filter((code) => !held[code]);
  if (absent.length > 0) throw new Error(`The manual lists ${absent.join(', ')}, which the build does not hold.`);
  return Object.fromEntries(codes.map((code) => [code, []]));
}

function oneLineEach(facts) {
  const document = new Document(facts);
  visit(document, { Seq: (_, list) => void Object.assign(list, { flow: true }) });
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

const FILES = {
  plans: async () => stringify(await readPlans(build, await seed()), { lineWidth: 0, singleQuote: true }),
  exports: async () => oneLineEach(await readExports(build)),
  commands: async () => oneLineEach(await readCommands(build)),
  config: async () => oneLineEach(await readConfigKeys(build)),
  routes: async () => oneLineEach(await readRoutes(build)),
  errors: async () => oneLineEach(await errorCodes()),
  outputs: async () => oneLineEach(await withDatabase((database) => readOutputs(build, database))),
};

mkdirSync(pinnedPath(release, ''), { recursive: true });
for (const name of names.length > 0 ? names : Object.keys(FILES)) {
  if (!FILES[name]) throw new Error(`There is no list "${name}". Name some of ${Object.keys(FILES).join(', ')}.`);
  const heading = `# Written by test/release/pin.ts from the build of release ${version}. Do not edit it.\n`;
  writeFileSync(pinnedPath(release, `${name}.yaml`), heading + (await FILES[name]()));
}
