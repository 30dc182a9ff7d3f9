// It needs no server, but it needs each release's build, for its declarations.
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { buildRelease, RELEASES } from '../../dev/release.ts';
import { inCopyOf, TODAY } from './command.ts';

/** Users write values of these types. Evert gives those of the others. */
const TAKEN = /Options$|^(Backend|BackendAnswer|GenerationWriter|Reject|Logger)$/;
/** These travel both ways. */
const SHARED = /^(Checkpoint|StoredDocument|Fields|Step|ErrorCode)$/;

/** The names of the types that a file of declarations exports. */
function typesOf(file) {
  const text = readFileSync(file, 'utf8');
  const lists = [...text.matchAll(/^export (type )?\{([^}]*)\}/gm)].flatMap(([, isAllTypes, list]) =>
    [...list.matchAll(isAllTypes ? /(\w+)/g : /type (\w+)/g)].map(([, name]) => name),
  );
  const declared = [...text.matchAll(/^export (?:interface|type|declare class) (\w+)/gm)].map(([, name]) => name);
  const passedOn = [...text.matchAll(/^export \* from '(.*)\.[jt]s'/gm)].flatMap(([, path]) =>
    typesOf(join(dirname(file), `${path}.d.ts`)),
  );
  return [...lists, ...declared, ...passedOn];
}

function comparisonOf(names) {
  const sidesOf = (name) => {
    if (SHARED.test(name)) return ['takes', 'gives'];
    return TAKEN.test(name) ? ['takes'] : ['gives'];
  };
  const claims = names.flatMap((name) =>
    sidesOf(name).map((side) => `NoBreaks<Breaks<Old.${name}, New.${name}, '${side}', '${name}'>>,`),
  );
  return `import type * as New from 'evert';
    import type * as Old from 'released';
    import type { Breaks, NoBreaks } from './breaks.ts';
    export type Values = NoBreaks<Breaks<typeof Old, typeof New, 'gives', 'evert'>>;
    export type Types = [${claims.join('\n')}];`;
}

function compile(folder, paths, include) {
  const compilerOptions = { paths, typeRoots: [join(TODAY, 'node_modules/@types')], noErrorTruncation: true };
  const project = { extends: join(TODAY, 'tsconfig.json'), compilerOptions, include, exclude: [] };
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ type: 'module' }));
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(project));
  const { status, stdout, stderr } = spawnSync(join(TODAY, 'node_modules/.bin/tsc'), { cwd: folder, encoding: 'utf8' });
  return { status, errors: stdout + stderr };
}

describe.each(RELEASES)('release $version', (release) => {
  beforeAll(() => void buildRelease(release), 600_000);

  test('every exported type still serves the programs that call it or implement it', () =>
    inCopyOf('types', (folder) => {
      const released = join(buildRelease(release), 'dist/index.d.ts');
      const names = [...typesOf(released), 'EvertError'];
      expect(names).toEqual(expect.arrayContaining(['Backend', 'Evert', 'ErrorCode', 'StepContext', 'TailRecord']));
      writeFileSync(join(folder, 'comparison.ts'), comparisonOf(names));
      const passed = { status: 0, errors: '' };
      expect(compile(folder, { evert: [released] }, ['program.ts'])).toEqual(passed);
      expect(compile(folder, { evert: [join(TODAY, 'index.ts')], released: [released] }, ['*.ts'])).toEqual(passed);
    }));
});
