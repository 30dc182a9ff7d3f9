import { existsSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { java } from './java.ts';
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

/** In place of the package's choices of heap, collector and log files. It starts in half the time. */
const JVM_OPTIONS = ['-Xms512m', '-Xmx1g', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1'];

function homeOf(program: string): string {
  return dirname(dirname(realpathSync(program)));
}

export async function startOwnOpenSearch(): Promise<OwnServer> {
  const program = requireProgram(OPENSEARCH);
  const [home, folder, port] = [homeOf(program), serverFolder('opensearch'), await freePort()];
  // conda-forge's package lacks it, and the server may not create it.
  mkdirSync(join(home, 'plugins'), { recursive: true });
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
  const packaged = readFileSync(join(home, 'config', 'jvm.options'), 'utf8').split('\n');
  const kept = packaged.filter((line) => !/logs\/|Xm[sx]|G1|HeapDump|PreTouch|^#/.test(line));
  writeFileSync(join(folder, 'jvm.options'), [...kept, ...JVM_OPTIONS].join('\n'));
  symlinkSync(join(home, 'config', 'log4j2.properties'), join(folder, 'log4j2.properties'));

  const ownJava = join(dirname(dirname(program)), 'lib', 'jvm');
  const javaHome = existsSync(ownJava) ? ownJava : dirname(dirname(realpathSync(java())));
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    OPENSEARCH_JAVA_HOME: javaHome,
    OPENSEARCH_PATH_CONF: folder,
    OPENSEARCH_TMPDIR: folder,
  };
  const address = `http://127.0.0.1:${port}`;
  const probe = async (): Promise<void> => {
    const response = await fetch(`${address}/_cluster/health?wait_for_status=yellow&timeout=1s`);
    if (!response.ok) throw new Error(await response.text());
  };
  return startServer({
    ...SERVER_USER,
    program: realpathSync(program),
    args: [],
    env,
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
