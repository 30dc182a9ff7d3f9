import { cpSync, existsSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { globSync } from 'tinyglobby';
import { java, QUICK_JVM, SMALL_JVM } from './java.ts';
import { type Program, requireProgram, SERVER_USER } from './programs.ts';
import { freePort, type OwnServer, type Server, serverFolder, startServer } from './server-process.ts';

const OPENSEARCH: Program = {
  title: 'OpenSearch',
  command: 'opensearch',
  folders: [],
  isSuitable: (path) => existsSync(join(homeOf(path), 'config', 'jvm.options')),
  environment: 'opensearch',
  packages: { micromamba: 'opensearch>=3' },
};

/** OpenSearch comes with two dozen modules. Evert and its tests need only these. */
const MODULES = ['analysis-common', 'lang-painless', 'transport-netty4'];

function homeOf(program: string): string {
  return dirname(dirname(realpathSync(program)));
}

export function openSearchProgram(): string {
  return requireProgram(OPENSEARCH);
}

export async function startOwnOpenSearch(): Promise<OwnServer> {
  const program = openSearchProgram();
  const home = homeOf(program);
  const folder = serverFolder('opensearch');
  const port = await freePort();
  // The folder is a home of its own, with only the modules that are needed.
  for (const name of ['plugins', 'bin']) mkdirSync(join(folder, name));
  for (const name of MODULES) cpSync(join(home, 'modules', name), join(folder, 'modules', name), { recursive: true });
  symlinkSync(join(home, 'lib'), join(folder, 'lib'));
  const settings = {
    'discovery.type': 'single-node',
    'network.host': '127.0.0.1',
    'http.port': port,
    'transport.port': await freePort(),
    'path.data': join(folder, 'data'),
    'path.logs': join(folder, 'logs'),
    'cluster.routing.allocation.disk.threshold_enabled': false,
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name}: ${value}`);
  writeFileSync(join(folder, 'opensearch.yml'), lines.join('\n'));
  symlinkSync(join(home, 'config', 'log4j2.properties'), join(folder, 'log4j2.properties'));

  const ownJava = join(dirname(dirname(program)), 'lib', 'jvm', 'bin', 'java');
  // OpenSearch's own start script would run three more JVMs to work out these arguments.
  const args = [
    ...QUICK_JVM,
    ...SMALL_JVM,
    `-Xbootclasspath/a:${globSync('agent/*bootstrap*.jar', { cwd: home, absolute: true })}`,
    '-Dlog4j2.disable.jmx=true',
    `-Djava.io.tmpdir=${folder}`,
    `-Dopensearch.path.home=${folder}`,
    `-Dopensearch.path.conf=${folder}`,
    '-Dopensearch.distribution.type=tar',
    ...['-cp', join(home, 'lib', '*'), 'org.opensearch.bootstrap.OpenSearch'],
  ];
  const address = `http://127.0.0.1:${port}`;
  const probe = async (): Promise<void> => {
    const response = await fetch(`${address}/_cluster/health?wait_for_status=yellow&timeout=1s`);
    if (!response.ok) throw new Error(await response.text());
  };
  return startServer({
    ...SERVER_USER,
    program: existsSync(ownJava) ? ownJava : java(),
    args,
    folder,
    address,
    stopSignal: 'SIGKILL',
    probe,
  });
}

/** Starts one node, unless OPENSEARCH_URL names a cluster. */
export async function startOpenSearch(): Promise<Server> {
  if (process.env.OPENSEARCH_URL) return { address: process.env.OPENSEARCH_URL, stop: async () => undefined };
  return startOwnOpenSearch();
}
