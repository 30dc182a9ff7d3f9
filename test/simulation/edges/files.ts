// Stands in for node:fs and node:fs/promises.
import { ownDisk, world } from './current-world.ts';

export * from 'node:fs';
export * from 'node:fs/promises';

const FOLDER = Symbol('folder');
const later = (step, work) => world.network.request(`disk ${step}`, ({ machine }) => work(machine.disk));
const namesIn = (disk, path) => [
  ...new Set(disk.below(path).map((below) => below.slice(path.length + 1).split('/')[0])),
];

// Only the config is read synchronously.
export const readFileSync = (path) => Buffer.from(world.projectFiles[path]);
export const statSync = (path) => ({ size: world.projectFiles[path].length });

export const existsSync = (path) => ownDisk().files.has(path) || ownDisk().below(path).length > 0;
export const mkdirSync = (path) => void ownDisk().files.set(path, FOLDER);
export const readdirSync = (path) => namesIn(ownDisk(), path);
export const rmSync = (path) => ownDisk().remove(path);

export const readFile = async (path) => ownDisk().files.get(path);
export const readdir = async (path) => readdirSync(path);
export const writeFile = (path, text) => later('write a file', (disk) => void disk.files.set(path, text));
export const rm = (path) => later('remove', (disk) => disk.remove(path));
export const rename = async (from, to) => {
  ownDisk().files.set(to, ownDisk().files.get(from));
  ownDisk().remove(from);
};
