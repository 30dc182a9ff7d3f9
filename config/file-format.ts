// Every key of evert.yaml, with its checks and its default.
import { z } from 'zod';
import { duration, flag, list, matching, named, oneOf, scalar, section, size, wholeNumber } from './values.ts';

export const FIELD_TYPES = ['text', 'keyword', 'number', 'boolean', 'time'] as const;
export type FieldType = (typeof FIELD_TYPES)[number];

const NAME = /^[a-z\d][\w-]{0,63}$/i;
const NAME_RULE = 'Use up to 64 letters, digits, "-" and "_", and start with a letter or a digit.';
const FIELD_RULE = 'Use letters, digits and "_", and do not start with a digit.';

const text = z.string().min(1, 'the text is empty');
const topic = matching('a topic name', /^\w[\w.-]{0,199}$/, 'Use up to 200 letters, digits, ".", "-" and "_".');
const partitions = wholeNumber(1, 1024);

const table = section({
  from: text.optional(),
  topic: topic.optional(),
  partitions: partitions.default(8),
  history: duration('1s', 'forever').prefault('7d'),
});

const connector = section({
  postgres: matching('a Postgres URL', /^postgres(ql)?:\/\//i, 'Write postgres://USER:PASSWORD@HOST/DATABASE.'),
  heartbeat: duration('10ms', '1m').prefault('200ms'),
  tables: named(table, NAME, NAME_RULE).refine((tables) => Object.keys(tables).length > 0, 'there is no table'),
});

const stream = section({
  schema: text,
  key: text.optional(),
  time: text.optional(),
  id: text.optional(),
  topic: topic.optional(),
  external: flag.default(false),
  partitions: partitions.default(8),
  retention: duration('1s', 'forever').prefault('forever'),
  maxSkew: duration('0s', '30m').prefault('5s'),
});

const lookup = section({ table: text, on: text, fields: list(text), required: flag.default(false) });

const join = section({
  stream: text,
  lookup: named(lookup, /^[a-z]\w{0,63}$/i, FIELD_RULE, 16).refine(
    (all) => Object.keys(all).length > 0,
    'there is no lookup',
  ),
  key: text.optional(),
  topic: topic.optional(),
  partitions: partitions.optional(),
  retention: duration('1s', 'forever').prefault('forever'),
  cache: size.prefault('256MB'),
});

const indexField = z.preprocess(
  (field) => (typeof field === 'string' ? { type: field } : field),
  section({ type: oneOf('field type', FIELD_TYPES) }),
);

const index = section({
  from: text,
  fields: named(indexField, /^(?!__proto__)[a-z_][\w.]*$/i, FIELD_RULE, 200).refine(
    (fields) => Object.keys(fields).length > 0,
    'there is no field',
  ),
});

const kafka = section({
  brokers: list(matching('a broker address', /^[\w.-]+:\d{1,5}$/, 'Write HOST:PORT.')),
  tls: flag.default(false),
  sasl: section({
    mechanism: oneOf('mechanism', ['plain', 'scram-sha-256', 'scram-sha-512']),
    username: text,
    password: text,
  }).optional(),
});

export const listen = scalar(
  'a loopback address',
  'The server has no access control: write 127.0.0.1:PORT.',
  (address) => {
    const [, host = '127.0.0.1', port] =
      /^(?:(localhost|127(?:\.\d{1,3}){3}|\[::1\]):)?(\d{1,5})$/i.exec(address) ?? [];
    return Number(port) < 65_536 ? { host: host.replace(/[[\]]/g, ''), port: Number(port) } : undefined;
  },
);

const registryUrl = scalar('an HTTP address with no password in it', 'Write http://HOST:PORT, and use auth.', (url) =>
  /^https?:\/\/[^@]+$/i.test(url) && URL.canParse(url) ? url : undefined,
);

const partSections = {
  connectors: named(connector, NAME, NAME_RULE).default({}),
  streams: named(stream, NAME, NAME_RULE).default({}),
  joins: named(join, NAME, NAME_RULE).default({}),
  indexes: named(index, NAME, NAME_RULE).default({}),
};

export const PART_SECTIONS = Object.keys(partSections);
export const includedFile = section(partSections);

export const mainFile = section({
  namespace: matching(
    'a namespace',
    /^(?=.{1,64}$)[a-z\d][\w-]*(\.[a-z\d][\w-]*)*$/i,
    'Use up to 64 letters, digits, "-" and "_", in words joined by ".".',
  ).optional(),
  include: list(text).default([]),
  data: text.default('.evert'),
  log: section({ kafka: kafka.optional() }).prefault({}),
  registry: section({ url: registryUrl, auth: section({ username: text, password: text }).optional() }).optional(),
  server: section({ listen: listen.prefault('127.0.0.1:7400') }).prefault({}),
  ...partSections,
});

export type Parts = z.output<typeof includedFile>;
export type Settings = Omit<z.output<typeof mainFile>, keyof Parts>;
