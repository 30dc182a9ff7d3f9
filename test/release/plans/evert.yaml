# Every form that goes into a stored fingerprint, trait, topic name or definition. Each entry is named for its form.
namespace: plans
include: sources.yaml

tables:
  tariffs: { topic: billing.tariffs, external: true, format: json, schema: tally.avsc, key: page }

streams:
  clicks: { schema: click.avsc, format: json, key: userId, partitions: 2 }

joins:
  own-key-first:
    stream: clicks
    lookup:
      company: { table: companies, on: origin.companyId, fields: [name] }
      user: { table: users, on: userId, fields: [name, company_id] }
      owner: { table: users, on: user.company_id, fields: "*" }

  lookup-options:
    stream: visits
    lookup:
      user: { table: users, on: userId, fields: [name, email], required: true, lookahead: 5s }
      byEmail: { table: users, on: page, by: email, fields: [id], required: true }
      company: { table: companies, on: ms, fields: "*", global: true }
      tariff: { table: tariffs, on: page, fields: [ms] }
    key: [page, user.name]
    start: 2026-01-01T00:00:00Z

  kinds-of-key:
    stream: visits
    lookup:
      inOrder: { table: prices, on: [page, ms], fields: [amount] }
      byColumn: { table: prices, on: { region: MS, page: id }, fields: [amount] }
      gadget: { table: devices, on: device, fields: [kind] }
      # These two take the same field as keys of two kinds, so the second repartition's name needs a digest.
      pageAsUuid: { table: devices, on: page, fields: [kind] }
      pageAsInteger: { table: companies, on: page, fields: [name] }
    start: latest

  select-items:
    stream: visits
    lookup:
      company: { table: companies, on: ms, fields: [name, owner_id] }
      gadget: { table: devices, on: device, fields: [kind] }
    select: [AT, company.*, gadget, gadget.kind, 'ms * 2 AS doubled, page AS "Title"', { loud: upper(page) }]
    version: 2
    topic: custom-topic

  select-stars:
    stream: visits
    lookup:
      company: { table: companies, on: ms, fields: [name] }
    select: "*, company.name AS company_name"

  select-stream-star:
    stream: visits
    select: [visits.*, { zero: "0" }]

  statement:
    sql: >
      SELECT v.at, u.name, c.name AS company, p.amount::numeric * v.ms AS cost, d
      FROM visits v JOIN users u ON u.id = v.userId LEFT JOIN companies c ON u.company_id = c.id
      JOIN prices p ON p.region = v.ms AND p.page = v.page LEFT JOIN devices d ON d.id = v.device
      WHERE v.ms > 0 AND u.name <> c.name
    lookup: { c: { global: true }, u: { lookahead: 1m } }

  statement-star:
    sql: SELECT * FROM clicks LEFT JOIN companies ON companies.id = clicks.ms

  statement-lookup-star:
    sql: SELECT v.page, c.* FROM visits v JOIN companies c ON c.id = v.ms

  every-sql-node:
    stream: visits
    where: &every-sql-node >
      (ms = 1 OR ms <> -2 OR ms != 3 OR share < 1.50 OR share <= 1e3 OR userId > 9007199254740993 OR -ms >= +ms)
      AND NOT isNew AND page <> '' AND page <> 'it''s é' AND isNew <> true AND isNew <> false
      AND userId IS NULL AND userId IS NOT NULL AND isNew IS TRUE AND isNew IS NOT TRUE
      AND isNew IS FALSE AND isNew IS NOT FALSE AND isNew IS UNKNOWN AND isNew IS NOT UNKNOWN
      AND page IS DISTINCT FROM NULL AND page IS NOT DISTINCT FROM id
      AND ms IN (0, 1) AND ms IN (2) AND ms NOT IN (3, 4) AND ms BETWEEN 1 AND 2 AND ms NOT BETWEEN 3 AND 4
      AND page LIKE 'a%' AND page NOT LIKE 'b_' AND page ILIKE 'c%' AND page NOT ILIKE 'd%'
      AND CASE WHEN isNew THEN 1 WHEN ms > 1 THEN 2 ELSE 3 END = CASE page WHEN 'a' THEN 1 END
      AND coalesce(userId, 0) = nullif(ms, 0) AND greatest(ms, 1) = least(ms, 2, 3)
      AND (ms + 1 - 2) * 3 / 4 % 5 = abs(ms) AND round(price, 1) = round(share) + floor(share) + ceil(share) + ceiling(share)
      AND page || id = concat(lower(page), upper(page), ms) AND length(page) = char_length(id)
      AND trim(page) = trim(LEADING 'a' FROM page) AND trim(TRAILING FROM page) = btrim(page, 'b')
      AND substring(page FROM 1 FOR 2) = substring(page, 2) AND substr(page, 1) = left(page, 1) || right(page, 1)
      AND position('a' IN page) = strpos(page, 'b') AND replace(page, 'a', 'b') = split_part(page, '/', 1)
      AND starts_with(page, 'a')
      AND at + interval '1 hour 30 minutes' > at - '2 days'::interval AND date_trunc('day', at) < to_timestamp(share)
      AND extract(year FROM at) = extract(epoch FROM at) AND day > date '2026-01-01' AND at > '2026-01-01T00:00:00Z'
      AND ms::integer = CAST(ms AS bigint) AND ms::numeric = ms::double precision AND ms::decimal = ms::int8
      AND ms::text = page AND page::uuid = device AND page::boolean AND at::date = day
      AND at::timestamp < page::timestamp AND day::timestamptz < at

  of-changes:
    stream: user-edits
    lookup:
      company: { table: companies, on: after.company_id, fields: [name] }
    where: op = 'update'

  of-a-join:
    stream: select-stars
    lookup:
      job: { table: jobs, on: ms, fields: [title, holder] }
      total: { table: totals, on: page, fields: [visits] }

  table-many:
    table: users
    lookup:
      company: { table: companies, on: company_id, fields: "*", global: true, required: true }
      held:
        table: positions
        on: id
        by: user_id
        many: true
        fields: [title]
        orderBy: [started desc, title, lower(title) ASC NULLS FIRST, id DESC NULLS LAST, user_id nulls first]
        limit: 3
      unordered: { table: jobs, on: { user_id: id }, many: true, fields: [title] }
      first: { table: positions, on: id, by: user_id, fields: [title] }
      priced: { table: prices, on: name, by: page, many: true, fields: [amount] }
    where: score::numeric > 0

  table-select:
    table: companies
    lookup:
      owner: { table: users, on: owner_id, fields: [name, company_id] }
      parent: { table: companies, on: owner.company_id, fields: [name] }
    select: [id, { boss: upper(owner.name) }, parent.*]

  table-statement:
    sql: >
      SELECT j.*, c.name AS company, p FROM jobs j JOIN companies c ON c.id = j.id
      LEFT JOIN positions p ON p.user_id = j.user_id WHERE c.name IS NOT NULL
    lookup: { p: { many: true, orderBy: started } }

aggregates:
  every-function:
    stream: visits
    select:
      rows: count(*)
      spaced: " COUNT ( * ) "
      values: count(userId)
      constants: count(1)
      chosen: count(CASE WHEN isNew THEN 1 END)
      sumInt: sum(ms)
      sumLong: sum(USERID)
      sumDouble: sum(share)
      sumDecimal: sum(price)
      sumComputed: sum((ms) * (price) + 1.5)
      avgInt: avg(ms)
      avgLong: avg(userId)
      avgDouble: avg(share)
      avgDecimal: avg(page::numeric)
      minInt: min(ms)
      minText: min(page)
      minTime: min(at)
      minDecimal: min(price)
      maxLong: max(userId)
      maxDouble: max(share)
      maxDate: max(day)
      maxLocal: max(at::timestamp)
      lastFlag: last(isNew)
      lastUuid: last(device)
      lastText: last(page || ')')
      distinctText: approx_count_distinct(page)
      distinctLong: approx_count_distinct(userId)
      median: approx_percentile(ms, 0.5)
      highest: approx_percentile(price, 1)
      topText: top(page, 3)
      topInt: top(ms % 10, 100)

  tumbling:
    stream: visits
    where: MS > 0
    by: userId
    window: 1h
    retention: 30d
    start: 2026-01-01
    select: { visits: count(*) }

  hopping:
    stream: select-stars
    by: [company.name, { hour: "date_trunc('hour', at)", rounded: round(price) }, device, isNew AS fresh]
    window: { size: 1h, every: 10m }
    grace: 5m
    select: { visits: count(*) }

  sessions:
    stream: clicks
    by: userId, type
    window: { gap: 30m }
    partitions: 1
    version: 3
    select: { companies: approx_count_distinct(origin.companyId) }

steps:
  stateless: { stream: visits, module: steps.ts, run: [keepAll] }

  with-state:
    stream: clicks
    where: ms >= 0
    by: [origin.companyId, TYPE]
    run: [{ pairEvents: { into: ms } }]
    key: type
    partitions: 1
    start: 2026-01-01

  with-tables: { stream: select-stars, module: steps.ts, run: [keepAll], tables: [users, jobs], schema: tally.avsc }

  folded: { stream: visits, module: steps.ts, run: [keepAll], fold: tally, by: page, schema: tally.avsc }

indexes:
  stream-index:
    from: visits
    where: *every-sql-node
    fields:
      page: { type: text, boost: 2, facet: true }
      device: keyword
      MS: number
      share: number
      isNew: boolean
      at: time
    timeSeries: { time: at, shard: 1d, retention: 30d }

  json-index: { from: clicks, where: ORIGIN.companyid > 0, fields: { type: keyword } }

  table-index: { from: table-many, where: company.name IS NOT NULL, fields: { held.title: text } }

  changes-index: { from: user-edits, fields: { after.name: text } }
