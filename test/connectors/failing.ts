// What the tests of failing tables and rows share: a run in this process, and ways to see and to follow its advice.
import { expect, onTestFinished } from 'vitest';
import { findHeader, HEADER } from '../../log/headers.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { scan } from '../../log/scan.ts';
import { tableRows } from '../support/capture.ts';

/** Runs every part, and gives the function that stops them. */
export async function keepRunning(project) {
  const stopping = new AbortController();
  const from = project.lines.length;
  const running = project.use((evert) => evert.run({ signal: stopping.signal }));
  const stop = () => {
    stopping.abort();
    return running;
  };
  onTestFinished(stop);
  const isStreaming = expect.poll(() => project.lines.slice(from).join()).toContain('streaming from slot');
  await Promise.race([running, isStreaming]);
  return stop;
}

export const problemsOf = (project) => project.use(async (evert) => (await evert.status()).problems);

/** Waits for a problem of this name and code, and gives it. */
export async function problemNamed(project, name, code) {
  let problems = [];
  const read = async () => {
    problems = await problemsOf(project);
    return problems;
  };
  await expect.poll(read, { interval: 100 }).toContainEqual(expect.objectContaining({ name, code }));
  return problems.find((problem) => problem.name === name && problem.code === code);
}

export async function expectToFlow(project, name, columns, from = name) {
  await expect.poll(() => project.rows(name), { interval: 100 }).toEqual(await tableRows(project, from, columns));
}

export const failureOf = (project) =>
  project.catchUp().then(
    () => undefined,
    (error) => error,
  );

/** The bytes of each of the connector's dead letters, with their pieces joined. */
export async function keptChanges(project) {
  const log = await project.log();
  const kept = new Map();
  const topic = project.topic('_evert.connector-dead-letters.db');
  const [{ end }] = await log.ranges(topic);
  for await (const fetched of scan(log, topic, { from: [0], until: [end], signal: new AbortController().signal })) {
    for (const record = new RecordCursor(fetched); record.next(); ) {
      const position = findHeader(record.headers, HEADER.position).text();
      kept.set(position, Buffer.concat([kept.get(position) ?? Buffer.alloc(0), record.value.view()]));
    }
  }
  return [...kept.values()];
}
