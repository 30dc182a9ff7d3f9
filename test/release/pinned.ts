// The files under pinned/VERSION/, which pin.ts writes from that release's own build.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { beside } from './command.ts';

export const pinnedPath = ({ version }, name) => beside(`pinned/${version}/${name}`);

export const readPinned = (release, name) => parse(readFileSync(pinnedPath(release, `${name}.yaml`), 'utf8'));
