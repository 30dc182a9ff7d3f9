import avro from 'avsc';
import { expect, test } from 'vitest';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { projection } from '../../schema/projection.ts';
import { Schema } from '../../schema/schema.ts';
import { range, seeded } from '../support/basics.ts';
import { damage, withoutHanging } from '../support/damage.ts';
import { randomRecord } from '../support/random-avro.ts';

const schemaOf = (json) => new Schema(JSON.stringify(json));
const layoutOf = (type) =>
  new RecordLayout(schemaOf({ type: 'record', name: 'R', fields: [{ name: 'v', type }] }).type);
const arrayOf = (items) => ({ type: 'array', items });

test('a damaged record is refused, or is one that avsc reads to its last byte, whatever lies beside it', () => {
  const random = seeded(6);
  const seen = { refused: 0, read: 0 };
  withoutHanging(() => {
    for (const _ of range(150)) {
      const { json, value } = randomRecord(random);
      const fields = json.fields.filter(() => random(2));
      const added = random(2) ? [] : [{ name: 'added', type: 'int', default: 7 }];
      const writer = schemaOf(json);
      const target = schemaOf({ ...json, fields: [...fields, ...added] });
      const project = projection(writer, target);
      const sound = avro.Type.forSchema(structuredClone(json), { wrapUnions: true }).toBuffer(value);
      for (const _ of range(60)) {
        const bytes = damage(sound, random);
        const alone = new ByteWriter();
        const amid = new ByteWriter();
        const padding = Buffer.alloc(16, random(256));
        const isRead = project(Span.of(bytes), alone);
        expect(project(new Span().point(Buffer.concat([padding, bytes, padding]), 16, 16 + bytes.length), amid)).toBe(
          isRead,
        );
        seen[isRead ? 'read' : 'refused']++;
        if (!isRead) continue;
        const decoded = writer.codec.fromBuffer(bytes);
        expect(writer.codec.isValid(decoded)).toBe(true);
        const expected = target.codec.toBuffer(decoded).toString('hex');
        for (const out of [alone, amid])
          expect(target.codec.toBuffer(target.codec.fromBuffer(out.view())).toString('hex')).toBe(expected);
      }
    }
  });
  expect(Math.min(seen.read, seen.refused)).toBeGreaterThan(1500);
});

test.each([
  ['boolean', '01', '02'],
  ['int', 'ffffffff0f', 'ffffffff10'],
  [['null', 'int'], '02ffffffff0f', '02ffffffffff01'],
  [arrayOf('int'), '02ffffffff0f00', '02ffffffff1000'],
  ['long', 'ffffffffffffffffff01', 'ffffffffffffffffff02'],
  ['string', '80808080808080808000', '8080808080808080808000'],
  [arrayOf('int'), '0304020200', '0306020200'],
  [arrayOf('null'), '2000', '2200'],
])('as %j, %s is well formed and %s is not', (type, good, bad) => {
  const layout = layoutOf(type);
  expect([good, bad].map((hex) => layout.locate(Span.of(Buffer.from(hex, 'hex'))))).toEqual([true, false]);
});

test('arrays that each claim as many nulls as there are bytes left are refused', () => {
  const body = new ByteWriter().varint(1_000_000);
  for (let left = 1_000_000; left > 0; left--) body.varint(left).varint(0);
  expect(withoutHanging(() => layoutOf(arrayOf(arrayOf('null'))).locate(body.varint(0)))).toBe(false);
});
