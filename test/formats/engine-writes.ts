// An engine does not give back all that it has indexed, so its sample is the writes that it was sent.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';

const fileIn = (folder) => join(folder, 'engine-writes.json');

const send = (engine, { method, path, type, body }) =>
  fetch(engine + path, { method, headers: { 'content-type': type }, body: body || undefined });

/** A relay to the engine. */
export async function recordWrites(engine) {
  const writes = [];
  const server = createServer(async (request, response) => {
    const { method, url: path, headers } = request;
    const sent = { method, path, type: headers['content-type'] ?? 'application/json', body: await text(request) };
    const answer = await send(engine, sent);
    if (answer.ok && method !== 'GET' && !/_search|_count|_mget/.test(path)) writes.push(sent);
    response.writeHead(answer.status, { 'content-type': 'application/json' }).end(await answer.text());
  }).unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    save: (folder) => writeFileSync(fileIn(folder), JSON.stringify(writes)),
  };
}

export async function replayWrites(folder, engine) {
  for (const write of JSON.parse(readFileSync(fileIn(folder), 'utf8'))) {
    const answer = await send(engine, write);
    if (!answer.ok) throw new Error(`${write.method} ${write.path}: ${await answer.text()}`);
  }
}
