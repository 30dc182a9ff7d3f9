import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

/** Does what a fix says, to the letter: it sets the versions and the renames that it names, and runs its commands. */
export async function follow(project, fix, { restart = async () => {} } = {}) {
  const config = parse(readFileSync(project.configFile, 'utf8'));
  for (const [, section, name, version] of fix.matchAll(/`(\w+)\.([\w-]+)`, set `version: (\d+)`/g))
    config[section][name].version = Number(version);
  for (const [, table, rename] of fix.matchAll(/`tables\.(\w+)`, set `rename: (.*?)`/g))
    config.connectors.db.tables[table].rename = parse(rename);
  project.configure(config);
  if (/restart/i.test(fix)) await restart();
  for (const [, command] of fix.matchAll(/`evert (?!run`)(.*?)`/g)) {
    const words = command.split(' ');
    const generation = words.includes('--generation') ? Number(words.at(-1)) : undefined;
    if (words[0] === 'run') await project.catchUp(...words.slice(1, -1));
    else if (words[0] === 'index') await project.use((evert) => evert.index(words[2])[words[1]]({ generation }));
    else throw new Error(`the test cannot run evert ${command}`);
  }
}
