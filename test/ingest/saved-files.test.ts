import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import avro from 'avsc';
import { expect, test } from 'vitest';
import { NO_DATABASE, newProject } from '../support/project.ts';
import { post } from './posting.ts';
import { EXTRA, MILLIS, record, stored, streamOf } from './reading.ts';

const TIMES = [
  '14 Mar 2026',
  'March 14, 2026 9:30 PM',
  'Sept 1 2026 12:05 am',
  '14-Mar-2026 12:05 PM',
  '2026.03.14 23:59:59.999',
  'Sat, 14 Mar 2026 09:30:00 GMT',
  'Sat, 14 Mar 2026 09:30:00 -0330',
  'Sat Mar 14 09:30:00 UTC 2026',
  'Sat Mar 14 09:30:00 2026',
  '20260314T093000Z',
  '01/02/2026 7:00',
  '01.02.2026 07:00 +5:45',
  '1-2-69',
  '1/2/70 12:00',
  '2026-03-29 01:59',
  '2026-03-29 03:00',
  '2026-10-25 03:00',
  '2026-11-01 02:00',
  '1969-12-31 23:59:59.5',
];

test('times in other spellings are the ones that Postgres reads, with the same order and zone', async () => {
  const project = await newProject('embedded');
  for (const [dateOrder, timeZone] of [
    ['DMY', 'Europe/Berlin'],
    ['MDY', 'America/New_York'],
    ['DMY', 'Australia/Lord_Howe'],
  ]) {
    await project.sql(`SET datestyle = 'ISO, ${dateOrder}'; SET timezone = '${timeZone}'`);
    const rows = await project.sql('SELECT text::timestamptz AS at FROM unnest($1::text[]) AS text', [TIMES]);
    const stream = streamOf([{ name: 'at', type: MILLIS }], { locale: { dateOrder, timeZone } });
    const csv = `at\n${TIMES.map((text) => `"${text}"\n`).join('')}`;
    expect(await stored(stream, 'csv', csv)).toEqual(rows.map(({ at }) => ({ at: new Date(at).toISOString() })));
  }
});

test("the command and HTTP read a spreadsheet's file alike, and the command an Avro file", async () => {
  const fields = [
    { name: 'order_id', type: 'int' },
    { name: 'at', type: MILLIS },
    { name: 'amount', type: 'double' },
  ];
  const locale = { dateOrder: 'DMY', decimalMark: 'comma', timeZone: 'Europe/Oslo' };
  const orders = { schema: 'order.avsc', partitions: 1, locale, unknownFields: { into: 'extra' } };
  const project = await newProject(
    'embedded',
    { connectors: undefined, joins: undefined, streams: { orders } },
    NO_DATABASE,
  );
  project.write('order.avsc', `// An order.\n${JSON.stringify(record([...fields, EXTRA]))}`);
  const csv = 'sep=;\r\nOrders of February\r\n\r\nOrder ID;At;Amount;Shop\r\n1;01/02/2026 10:30;1.234;Oslo\r\n';
  const order = { order_id: 1, at: '2026-02-01T09:30:00.000Z', amount: 1234, extra: { Shop: 'Oslo' } };
  const file = new avro.streams.BlockEncoder(record([...fields, { name: 'Shop', type: 'string' }]), {
    codec: 'deflate',
  });
  file.end({ order_id: 1, at: Date.parse(order.at), amount: 1234, Shop: 'Oslo' });
  writeFileSync(join(project.folder, 'orders.avro'), await buffer(file));
  project.write('orders.csv', csv);

  expect(await project.json('produce', 'orders', 'orders.csv')).toEqual({ events: 1 });
  expect(await project.json('produce', 'orders', 'orders.avro')).toEqual({ events: 1 });
  const url = await project.spawn(['run']).url();
  expect(await post(url, csv, { 'content-type': 'text/csv' }, 'orders')).toMatchObject({ status: 200, events: 1 });
  expect((await project.read('orders')).map(({ value }) => value)).toEqual([order, order, order]);
});
