import { describe, expect, test } from 'vitest';
import { pause } from '../../base/time.ts';
import { range } from '../support/basics.ts';
import { LOG_KINDS } from '../support/logs.ts';
import { event, lines, numbersIn, post, streamsOnly } from './posting.ts';

describe.each(LOG_KINDS)('on the %s log', (kind) => {
  test('clients that retry through kills of the servers leave each acknowledged event in the log once', async () => {
    const project = await streamsOnly(kind);
    const start = async () => {
      const process = project.spawn(['run']);
      return { process, url: await process.url() };
    };
    const servers = [await start(), await start()];
    const world = { isBusy: true, batches: 0, retries: 0, acknowledged: [0, 0] };
    const client = async () => {
      while (world.isBusy) {
        const batch = world.batches++;
        const body = lines(range(20).map((index) => event(batch * 20 + index)));
        for (let tries = batch; ; tries++, world.retries++, await pause(10)) {
          const sent = post(servers[tries % 2].url, body, { 'idempotency-key': `${batch}` });
          const { status } = await sent.catch(() => ({ status: 503 }));
          if (status === 503) continue;
          expect(status).toBe(200);
          world.acknowledged[tries % 2]++;
          break;
        }
      }
    };
    const clients = Promise.all(range(6).map(client));
    for (const round of range(6)) {
      const number = round % 2;
      const before = world.acknowledged[round % 2];
      while (world.acknowledged[number] < before + 15) await Promise.race([pause(7), clients]);
      await servers[number].process.kill();
      servers[number] = await start();
    }
    world.isBusy = false;
    await clients;
    expect(world.retries).toBeGreaterThan(5);
    expect(await numbersIn(project)).toEqual(range(world.batches * 20));
  });
});
