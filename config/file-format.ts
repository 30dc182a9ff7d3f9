// Every key of evert.yaml, with its checks and its default.
import { z } from 'zod';
import { WRITTEN_CODECS } from '../log/compression.ts';
import { parseTimeMs } from '../schema/instants.ts';
import { FORMATS } from '../schema/value-reader.ts';
import { archiveSection } from './keys/archives.ts';
import { duration, flag, list, matching, named, oneOf, scalar, section, size, wholeNumber } from './values.ts';

const FIELD_TYPES = ['text', 'keyword', 'number', 'boolean', 'time'] as const;
export type FieldType = (typeof FIELD_TYPES)[number];

const NAME = /^[a-z\d][\w-]{0,63}$/i;
const NAME_RULE = 'Use up to 64 letters, digits, "-" and "_", and start with a letter or a digit.';
export const LOOKUP_NAME = /^[a-z]\w{0,63}$/i;
export const LOOKUPS_MAX = 16;
export const FIELD_RULE = 'Use letters, digits and "_", and do not start with a digit.';

const text = z.string().min(1, 'the text is empty');
const topic = matching('a topic name', /^\w[\w.-]{0,199}$/, 'Use up to 200 letters, digits, ".", "-" and "_".');
export const DEFAULT_PARTITIONS = 8;
const partitions = wholeNumber(1, 1024);

const anyText = scalar('a text', 'Write it on one line, or in quotes.', (value) => value || undefined);
const topicSettings = named(
  anyText,
  /^[a-z][a-z\d.]*$/,
  'Use the name that Kafka has for it, such as segment.bytes.',
  100,
).optional();
const format = oneOf('format', FORMATS).default('avro');

const sharedTable = section({
  topic: topic.optional(),
  external: flag.default(false),
  format,
  envelope: oneOf('envelope', ['debezium']).optional(),
  schema: text.optional(),
  key: list(text).optional(),
});

const retention = duration('1s', 'forever').prefault('forever');
export const rowsPerSecond = wholeNumber(1, 100_000_000);

const changes = z.preprocess(
  (value) => (typeof value === 'string' ? { name: value } : value),
  section({ name: matching('a name', NAME, NAME_RULE), topic: topic.optional(), retention }),
);

const outbox = section({
  from: text.optional(),
  payload: text.default('payload'),
  stream: text.optional(),
  route: text.optional(),
  streams: z.record(text, text).optional(),
});

const table = section({
  topicSettings,
  columns: list(text).optional(),
  exclude: list(text).optional(),
  changes: changes.optional(),
  from: text.optional(),
  topic: topic.optional(),
  partitions: partitions.default(DEFAULT_PARTITIONS),
  history: duration('1s', 'forever').prefault('7d'),
});

const connector = section({
  postgres: matching('a Postgres URL', /^postgres(ql)?:\/\//i, 'Write postgres://USER:PASSWORD@HOST/DATABASE.'),
  heartbeat: duration('10ms', '1m').prefault('200ms'),
  snapshotRate: rowsPerSecond.optional(),
  slotWarning: size.prefault('1GB'),
  tables: named(table, NAME, NAME_RULE).default({}),
  outboxes: named(outbox, NAME, NAME_RULE).default({}),
});

const stream = section({
  schema: text,
  format,
  topicSettings,
  key: list(text).optional(),
  time: text.optional(),
  id: text.optional(),
  topic: topic.optional(),
  external: flag.default(false),
  partitions: partitions.default(DEFAULT_PARTITIONS),
  retention,
  maxSkew: duration('0s', '30m').prefault('5s'),
  idle: duration('100ms', 'forever').prefault('10s'),
});

const lookup = section({
  table: text.optional(),
  on: z
    .union([list(text), z.record(text, text)], 'this is not a field, a list of them, or columns with their fields')
    .optional(),
  fields: list(text).optional(),
  by: list(text).optional(),
  many: flag.default(false),
  orderBy: list(text).optional(),
  limit: wholeNumber(1, 10_000).optional(),
  required: flag.optional(),
  global: flag.default(false),
  lookahead: duration('0s', '1h').prefault('0s'),
});

const namedExpressions = z.record(text, anyText);
const select = z.union(
  [
    text,
    z
      .array(z.union([text, namedExpressions]))
      .min(1)
      .max(1000),
    namedExpressions,
  ],
  'this is not SQL, a list of it, or names with their expressions',
);

const start = scalar(
  'earliest, latest or a time with its zone',
  'Write it as 2026-01-31T09:30:00Z, or as a date.',
  (value) => {
    if (/^(earliest|latest)$/i.test(value)) return value.toLowerCase() as 'earliest' | 'latest';
    const timeMs = /^\d+$/.test(value) && value.length < 12 ? undefined : parseTimeMs(value);
    return typeof timeMs === 'number' ? timeMs : undefined;
  },
);

/** What joins, aggregates and steps all take. */
const stageKeys = {
  where: anyText.optional(),
  version: wholeNumber(1, 9999).default(1),
  start: start.prefault('earliest'),
  standbys: wholeNumber(0, 8).default(0),
  topic: topic.optional(),
  topicSettings,
  partitions: partitions.optional(),
  retention,
  cache: size.prefault('256MB'),
};

const join = section(
  {
    stream: text.optional(),
    table: text.optional(),
    lookup: named(lookup, LOOKUP_NAME, FIELD_RULE, LOOKUPS_MAX).default({}),
    select: select.optional(),
    sql: text.optional(),
    key: list(text).optional(),
    beyondHistory: oneOf('choice', ['nearest', 'null', 'fail']).default('nearest'),
    maxWait: duration('100ms', 'forever').prefault('forever'),
    ...stageKeys,
  },
  ['beyondHistory'],
);

const span = duration('1ms', '3660d').optional();
const window = z.preprocess(
  (value) => (typeof value === 'object' ? value : { size: value }),
  section({ size: span, every: span, gap: span }),
);

const aggregate = section({
  stream: text,
  by: select.optional(),
  window: window.optional(),
  grace: duration('0s', 'forever').prefault('1m'),
  select: named(anyText, LOOKUP_NAME, FIELD_RULE, 64).refine(
    (measures) => Object.keys(measures).length > 0,
    'there is nothing to compute',
  ),
  ...stageKeys,
});

const steps = section({
  stream: text,
  module: text.optional(),
  run: list(z.union([text, z.record(text, z.json())], 'this is not the name of a step'))
    .refine((all) => all.length <= 100, 'there are more than 100 steps')
    .optional(),
  fold: text.optional(),
  by: list(text).optional(),
  tables: list(text)
    .refine((all) => all.length <= LOOKUPS_MAX, `there are more than ${LOOKUPS_MAX} tables`)
    .optional(),
  schema: text.optional(),
  key: list(text).optional(),
  ...stageKeys,
});

const boost = scalar('a number from 0.01 to 1000', 'Write it in digits.', (value) =>
  Number(value) >= 0.01 && Number(value) <= 1000 ? Number(value) : undefined,
);

const indexField = z.preprocess(
  (field) => (typeof field === 'string' ? { type: field } : field),
  section({
    type: oneOf('field type', FIELD_TYPES),
    boost: boost.optional(),
    facet: flag.optional(),
    analyzer: text.optional(),
  }),
);

const anyMapping = z.record(z.string(), z.json());

const index = section({
  from: text,
  fields: named(indexField, /^(?!__proto__|_evert\b)[a-z_][\w.]*$/i, FIELD_RULE, 200).refine(
    (fields) => Object.keys(fields).length > 0,
    'there is no field',
  ),
  where: anyText.optional(),
  backend: text.optional(),
  settings: anyMapping.optional(),
  timeSeries: section({ time: text, shard: duration('1m', '366d').prefault('7d'), retention }).optional(),
});

const httpUrl = scalar('an HTTP address with no password in it', 'Write http://HOST:PORT, and use auth.', (url) =>
  /^https?:\/\/[^@]+$/i.test(url) && URL.canParse(url) ? url : undefined,
);
const login = section({ username: text, password: text });
const pemFiles = section({ ca: text.optional(), cert: text.optional(), key: text.optional() });
const headerText = matching('a key', /^[!-~]+$/, 'Use ASCII, with no spaces.');

const backend = section({
  opensearch: httpUrl.optional(),
  elasticsearch: httpUrl.optional(),
  auth: login.optional(),
  apiKey: headerText.optional(),
  tls: pemFiles.optional(),
  module: text.optional(),
  options: anyMapping.optional(),
});

export const RIGHTS = ['query', 'ingest', 'operate'] as const;
export type Right = (typeof RIGHTS)[number];

const token = section({
  token: matching(
    'a token',
    /^[!-~]{16,1024}$/,
    'Use at least 16 ASCII characters, such as `openssl rand -hex 24` prints.',
  ),
  rights: list(oneOf('right', RIGHTS)),
});

export const brokerList = list(matching('a broker address', /^[\w.-]+:\d{1,5}$/, 'Write HOST:PORT.'));

const kafka = section({
  brokers: brokerList,
  tls: z
    .preprocess(
      (value) => (flag.safeParse(value).success ? (flag.parse(value) ? {} : undefined) : value),
      pemFiles.optional(),
    )
    .optional(),
  compression: oneOf('codec', WRITTEN_CODECS).default('none'),
  replicationFactor: wholeNumber(1, 9).optional(),
  topicSettings,
  sasl: section({
    mechanism: oneOf('mechanism', ['plain', 'scram-sha-256', 'scram-sha-512']),
    username: text,
    password: text,
  }).optional(),
});

export const listen = scalar('an address', 'Write HOST:PORT.', (address) => {
  const [, host = '127.0.0.1', port] = /^(?:([\w.-]+|\[[\da-f:.]+\]):)?(\d{1,5})$/i.exec(address) ?? [];
  return Number(port) < 65_536 ? { host: host.replace(/[[\]]/g, ''), port: Number(port) } : undefined;
});

const server = section({
  listen: listen.prefault('127.0.0.1:7400'),
  tokens: named(token, NAME, NAME_RULE).default({}),
  tls: section({ cert: text, key: text }).optional(),
  pages: text.optional(),
});

const partSections = {
  connectors: named(connector, NAME, NAME_RULE).default({}),
  tables: named(sharedTable, NAME, NAME_RULE).default({}),
  streams: named(stream, NAME, NAME_RULE).default({}),
  joins: named(join, NAME, NAME_RULE).default({}),
  aggregates: named(aggregate, NAME, NAME_RULE).default({}),
  steps: named(steps, NAME, NAME_RULE).default({}),
  archives: named(archiveSection, NAME, NAME_RULE).default({}),
  backends: named(backend, NAME, NAME_RULE).default({}),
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
  registry: section({ url: httpUrl, auth: login.optional() }).optional(),
  server: server.prefault({}),
  audit: section({
    every: duration('1s', '2w'),
    rate: rowsPerSecond.optional(),
    repair: flag.default(false),
  }).optional(),
  ...partSections,
});

export type Parts = z.output<typeof includedFile>;
export type Settings = Omit<z.output<typeof mainFile>, keyof Parts>;
