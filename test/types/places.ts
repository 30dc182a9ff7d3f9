// The places where a value is compared. Each declares the parts that ask Evert some questions, and then gives Evert's
// answers beside those of Postgres.
//
// The table `samples` has a number `n`, a group `g`, and the columns `a_TYPE` and `b_TYPE` for each type. Its changes
// are the stream `edits`. The table `keyed_TYPE` has a key `k` of that type. The stream `texts` has `b_TYPE` as a text.
import pg from 'pg';
import { pick, shuffled, TYPES } from './values.ts';

const LOOKUPS_PER_JOIN = 16;
const OPERATORS = ['=', '<>', '<', '<=', '>', '>=', 'IS DISTINCT FROM'];
const STRINGS = ['text', 'varchar', 'name', 'char', 'short_char', 'bpchar', 'citext', 'email'];

const literal = pg.escapeLiteral;
const baseOf = (type) => TYPES[type].base ?? TYPES[type].sql;
const idOf = ({ type, other }) => `${type}__${other}`;
const direction = (random) => pick(random, DIRECTIONS);
const DIRECTIONS = ['ASC NULLS FIRST', 'ASC NULLS LAST', 'DESC NULLS FIRST', 'DESC NULLS LAST'];
const lookupsOf = (questions, lookupOf) =>
  Object.fromEntries(questions.map((question) => [idOf(question), { fields: ['n'], ...lookupOf(question) }]));
const byNumber = (rows, answerOf) => Object.fromEntries(rows.map((row) => [row.n, answerOf(row)]));

/** As with a foreign key, a string is looked up in the type of the key. */
function probeOf({ type, other }, isText) {
  if (isText) return `texts.b_${type}::${baseOf(type)}`;
  return STRINGS.includes(type) && STRINGS.includes(other) ? `s.b_${other}::${baseOf(type)}` : `s.b_${other}`;
}

function lookupPlace(name, { from, hasBy }) {
  const isText = from.stream === 'texts';
  const prefix = from.stream === 'edits' ? 'after.' : '';
  const isMany = hasBy && from.table !== undefined;
  const lookupOf = ({ type, other }) => ({
    on: `${prefix}b_${other}`,
    ...(hasBy ? { table: 'samples', by: `a_${type}` } : { table: `keyed_${type}` }),
    ...(isMany && { many: true }),
  });
  return {
    name,
    hasPairs: !isText,
    needsKey: !hasBy,
    perPart: LOOKUPS_PER_JOIN,
    declare: (part, questions) => ({
      joins: {
        [part]: { ...from, lookup: lookupsOf(questions, lookupOf), select: [`${prefix}n`, ...questions.map(idOf)] },
      },
    }),
    async *answers(question, { outputOf, ask }) {
      const { type, part } = question;
      const [table, column] = hasBy ? ['samples', `a_${type}`] : [`keyed_${type}`, 'k'];
      const matches = `SELECT t.n FROM ${table} t WHERE t.${column} = ${probeOf(question, isText)} ORDER BY 1`;
      const expected = await ask(`SELECT n, ARRAY(${matches}) AS matches FROM samples s JOIN texts USING (n)`);
      const numbersIn = (found) => [found ?? []].flat().map(({ n }) => n);
      yield {
        found: byNumber(await outputOf(part), (row) => numbersIn(row[idOf(question)])),
        expected: byNumber(expected, ({ matches }) => (isMany ? matches : matches.slice(0, 1))),
      };
    },
  };
}

/** A condition names its columns as `after.a_TYPE`, so Postgres is asked with `after` as the table's alias. */
function conditionsOf({ type, other }, { random, generated }) {
  const column = `after.a_${type}`;
  const betweenColumns = shuffled(random, OPERATORS).map((operator) => `${column} ${operator} after.b_${other}`);
  if (other !== type) return betweenColumns;
  const { values } = generated[type];
  const value = () => literal(pick(random, values));
  return [
    `${column} ${pick(random, ['<', '<=', '>', '>='])} ${value()}`,
    ...betweenColumns,
    ...values.map((each) => `${column} ${pick(random, OPERATORS)} ${literal(each)}`),
    `${column} IN (${value()}, ${value()})`,
    `${column} BETWEEN ${value()} AND ${value()}`,
  ];
}

/** It holds if an odd number of the conditions do, so that any one wrong condition changes which rows are kept. */
const parityOf = (conditions) =>
  conditions.map((one) => `((${one}) IS TRUE)`).reduce((all, one) => `(${all} <> ${one})`);

/** One join selects each condition, to show which is wrong, and another filters by two of each question. */
const wherePlace = {
  name: 'where',
  hasPairs: true,
  perPart: 20,
  declare(part, questions, world) {
    for (const question of questions) question.conditions = conditionsOf(question, world);
    const select = questions.flatMap((question) =>
      question.conditions.map((condition, at) => ({ [`${idOf(question)}_${at}`]: condition })),
    );
    const where = parityOf(questions.flatMap(({ conditions }) => conditions.slice(0, 2)));
    questions[0].where = where;
    const joins = {
      [part]: { stream: 'edits', select: ['after.n', ...select] },
      [`${part}-kept`]: { stream: 'edits', select: ['after.n'], where },
    };
    return { joins };
  },
  async *answers(question, { outputOf, ask }) {
    const { part, conditions, where } = question;
    const expected = await ask(`SELECT n, ARRAY[${conditions}] AS holds FROM samples after`);
    for (const [at, condition] of conditions.entries()) {
      yield {
        asked: condition,
        found: byNumber(await outputOf(part), (row) => row[`${idOf(question)}_${at}`]),
        expected: byNumber(expected, ({ holds }) => holds[at]),
      };
    }
    if (!where) return;
    yield {
      asked: where,
      found: byNumber(await outputOf(`${part}-kept`), () => 'kept'),
      expected: byNumber(await ask(`SELECT n FROM samples after WHERE ${where}`), () => 'kept'),
    };
  },
};

const orderByPlace = {
  name: 'orderBy',
  perPart: LOOKUPS_PER_JOIN,
  declare(part, questions, { random }) {
    for (const question of questions)
      question.order = ['a', 'b'].map((column) => `${column}_${question.type} ${direction(random)}`);
    const lookupOf = ({ order }) => ({ table: 'samples', on: 'id', by: 'root', many: true, orderBy: order });
    return { joins: { [part]: { table: 'roots', lookup: lookupsOf(questions, lookupOf) } } };
  },
  async *answers(question, { outputOf, ask }) {
    const [root] = await outputOf(question.part);
    yield {
      asked: String(question.order),
      found: root?.[idOf(question)],
      expected: await ask(`SELECT n FROM samples ORDER BY ${question.order}, n`),
    };
  },
};

/** Postgres shows any one of several equal values. So a value is compared by its rank in the column. */
const ranked = (type) =>
  `(SELECT *, CASE WHEN a_${type} IS NOT NULL THEN dense_rank() OVER (ORDER BY a_${type})::int END AS rank FROM samples) r`;

/** `rows` are all the samples, as Evert shows them. */
async function rankerOf(type, rows, ask) {
  const ranks = byNumber(await ask(`SELECT n, rank FROM ${ranked(type)}`), ({ rank }) => rank);
  // A computed real is written as a double, which is shown with more digits.
  const textOf = (value) =>
    JSON.stringify(TYPES[type].sql === 'real' && Number.isFinite(value) ? Math.fround(value) : value);
  const byText = new Map(rows.map((row) => [textOf(row[`a_${type}`]), ranks[row.n]]));
  return (value) => (value === null ? null : (byText.get(textOf(value)) ?? `no sample: ${value}`));
}

/** A row of `singles` has a value in only one column, so one aggregate can group by many types. */
const groupPlace = {
  name: 'group',
  perPart: 16,
  declare(part, questions) {
    const types = questions.map(({ type }) => type);
    const aggregate = {
      stream: 'single-edits',
      partitions: 1,
      where: `after.kind IN (${types.map(literal)})`,
      by: ['after.kind', ...types.map((type) => `after.a_${type}`)],
      select: { n: 'min(after.n)', last: 'max(after.n)', size: 'count(*)', kinds: 'approx_count_distinct(after.g)' },
    };
    return { aggregates: { [part]: aggregate } };
  },
  async *answers({ type, part }, { outputOf, ask }) {
    const rankOf = await rankerOf(type, await outputOf('samples'), ask);
    const groups = (await outputOf(part)).filter(({ kind }) => kind === type);
    const expected = await ask(
      `SELECT min(n) AS n, max(n) AS last, count(*) AS size, count(DISTINCT g) AS kinds, min(rank) AS rank
       FROM ${ranked(type)} GROUP BY a_${type}`,
    );
    yield {
      found: byNumber(groups, (row) => [row.last, row.size, row.kinds, rankOf(row[`a_${type}`])]),
      expected: byNumber(expected, (row) => [row.last, row.size, row.kinds, row.rank]),
    };
  },
};

/** `measures` gives, for each function, its counterpart in Postgres. */
function measurePlace(name, measures, isRanked) {
  const calls = Object.keys(measures);
  return {
    name,
    perPart: 30,
    declare(part, questions) {
      const select = questions.flatMap(({ type }) =>
        calls.map((call) => [`${call}_${type}`, `${call}(after.a_${type})`]),
      );
      return {
        aggregates: {
          [part]: { stream: 'edits', partitions: 1, by: { n: 'after.g' }, select: Object.fromEntries(select) },
        },
      };
    },
    async *answers({ type, part }, { outputOf, ask }) {
      const shown = isRanked ? await rankerOf(type, await outputOf('samples'), ask) : String;
      for (const call of calls) {
        const expected = await ask(`SELECT g AS n, ${measures[call](type)} AS result FROM ${ranked(type)} GROUP BY g`);
        yield {
          asked: `${call}, for each g`,
          found: byNumber(await outputOf(part), (row) => shown(row[`${call}_${type}`])),
          expected: byNumber(expected, ({ result }) => result),
        };
      }
    },
  };
}

const numbered = (rows) => rows.map((row) => Object.values(row).map(Number));

async function* sameQueries(queries, { part }, { ask, query }) {
  for (const sql of queries)
    yield { asked: sql, found: numbered(await query(part, sql)), expected: numbered(await ask(sql)) };
}

async function* indexFilters(question, world) {
  const { random, generated } = world;
  const { type } = question;
  const { element } = TYPES[type];
  const values = shuffled(random, generated[element ?? type].values).map(literal);
  const conditions = element
    ? values.slice(0, 4).map((value) => `${value} = ANY(a_${type})`)
    : [
        `a_${type} IN (${values.slice(0, values.length / 2)})`,
        `a_${type} NOT IN (${values.slice(values.length / 2)})`,
        `a_${type} BETWEEN ${values[0]} AND ${values[1]}`,
        ...values.slice(2, 5).map((value) => `a_${type} ${pick(random, OPERATORS)} ${value}`),
      ];
  yield* sameQueries(
    conditions.map((condition) => `SELECT n FROM samples WHERE ${condition} ORDER BY n`),
    question,
    world,
  );
}

function indexSorts(question, world) {
  const queries = DIRECTIONS.map((order) => `SELECT n FROM samples ORDER BY a_${question.type} ${order}, n`);
  return sameQueries(queries, question, world);
}

function indexGroups(question, world) {
  const { random } = world;
  const column = `a_${question.type}`;
  const queries = [
    `SELECT min(n), count(*) FROM samples GROUP BY ${column} ORDER BY ${column} ${direction(random)}`,
    `SELECT g, count(DISTINCT ${column}) FROM samples GROUP BY g ORDER BY g`,
  ];
  return sameQueries(queries, question, world);
}

async function* indexExtremes({ type, part }, { ask, query }) {
  const column = `a_${type}`;
  const rankOf = await rankerOf(type, await query(part, `SELECT n, ${column} FROM samples`), ask);
  const extremes = await query(part, `SELECT min(${column}), max(${column}) FROM samples GROUP BY g ORDER BY g`);
  yield {
    asked: 'min and max, for each g',
    found: extremes.map(({ min, max }) => ({ min: rankOf(min), max: rankOf(max) })),
    expected: await ask(`SELECT min(rank), max(rank) FROM ${ranked(type)} GROUP BY g ORDER BY g`),
  };
}

function indexPlace(name, answers, backend) {
  const fieldOf = (type) => TYPES[TYPES[type].element ?? type].field ?? 'keyword';
  return {
    name,
    backend,
    perPart: Infinity,
    declare(part, questions) {
      const typed = Object.fromEntries(questions.map(({ type }) => [`a_${type}`, fieldOf(type)]));
      return { indexes: { [part]: { from: 'samples', backend, fields: { n: 'number', g: 'number', ...typed } } } };
    },
    answers,
  };
}

export const PLACES = [
  lookupPlace('lookup', { from: { stream: 'edits' } }),
  lookupPlace('lookup with by', { from: { stream: 'edits' }, hasBy: true }),
  lookupPlace('lookup of a text', { from: { stream: 'texts' } }),
  lookupPlace('lookup of a text with by', { from: { stream: 'texts' }, hasBy: true }),
  lookupPlace('table lookup', { from: { table: 'samples' } }),
  lookupPlace('table lookup with by', { from: { table: 'samples' }, hasBy: true }),
  wherePlace,
  orderByPlace,
  groupPlace,
  measurePlace('min and max', { min: () => 'min(rank)', max: () => 'max(rank)' }, true),
  measurePlace('distinct count', { approx_count_distinct: (type) => `count(DISTINCT a_${type})` }, false),
  ...['sqlite', 'opensearch'].flatMap((backend) => [
    indexPlace('index filter', indexFilters, backend),
    indexPlace('index sort', indexSorts, backend),
    indexPlace('index group', indexGroups, backend),
    indexPlace('index min and max', indexExtremes, backend),
  ]),
];
