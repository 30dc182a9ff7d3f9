import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { digest } from '../base/digest.ts';
import { stderrLogger } from '../base/logger.ts';
import { CACHE, majorVersion, type Program, requireProgram } from './programs.ts';

const JAVA: Program = {
  title: 'Java 17 or later',
  command: 'java',
  folders: ['/usr/lib/jvm/*/bin', '/opt/homebrew/opt/openjdk/bin', '/usr/local/opt/openjdk/bin'],
  isSuitable: (path) => majorVersion(path, '-version') >= 17,
  packages: {
    'apt-get': 'default-jdk-headless',
    dnf: 'java-latest-openjdk-devel',
    brew: 'openjdk',
    micromamba: 'openjdk',
  },
};

const MAVEN: Program = {
  title: 'Maven',
  command: 'mvn',
  folders: [],
  isSuitable: () => true,
  packages: { 'apt-get': 'maven', dnf: 'maven', brew: 'maven', micromamba: 'maven' },
};

export const SMALL_JVM = ['-Xms512m', '-Xmx1g', '-XX:+UseSerialGC'];
/** In a short life, optimizing and verifying classes cost more than they gain. */
export const QUICK_JVM = [
  '-XX:TieredStopAtLevel=1',
  '-XX:+UnlockDiagnosticVMOptions',
  '-XX:-BytecodeVerificationRemote',
  '-XX:-PrintWarnings',
];

export function java(): string {
  return requireProgram(JAVA);
}

/** The class path of all that a pom file lists, fetched from Maven Central once for each version of the file. */
export function classPathOf(pom: string): string {
  const jars = join(CACHE, `jars-${digest(readFileSync(pom, 'utf8'))}`);
  if (!existsSync(jars)) {
    const env = { ...process.env, JAVA_HOME: dirname(dirname(realpathSync(java()))) };
    const maven = requireProgram(MAVEN);
    stderrLogger('dev', `fetching jars from Maven Central into ${jars}`);
    mkdirSync(CACHE, { recursive: true });
    // The jars go into another folder first, so that an interrupted download is never taken for a whole one.
    const partial = mkdtempSync(join(CACHE, 'partial-'));
    try {
      const goal = ['dependency:copy-dependencies', '-DincludeScope=runtime', `-DoutputDirectory=${partial}`];
      execFileSync(maven, ['--quiet', '--batch-mode', '--file', pom, ...goal], { env, stdio: ['ignore', 2, 2] });
      if (!existsSync(jars)) renameSync(partial, jars);
    } finally {
      rmSync(partial, { recursive: true, force: true });
    }
  }
  return join(jars, '*');
}

/** Writes a Java properties file, and returns its path. */
export function writeProperties(path: string, settings: object): string {
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(path, lines.join(''));
  return path;
}
