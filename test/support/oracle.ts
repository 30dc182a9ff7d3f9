// What each view should hold, worked out by Postgres from its own write-ahead log, with no help from Evert's code.

/** `oracleSql` runs the oracle's own SQL. If the project's Postgres is made to crash, it must use another server. */
export async function startOracle(project, oracleSql = project.sql) {
  const [{ slot }] = await project.sql('SELECT current_database() AS slot');
  await project.sql(`SELECT pg_create_logical_replication_slot($1, 'test_decoding')`, [slot]);
  await oracleSql(`CREATE UNLOGGED TABLE first_rows (id bigint, title text, company text);
    CREATE UNLOGGED TABLE lines (xid text, data text, position bigint); CREATE INDEX ON lines (xid);
    CREATE UNLOGGED TABLE sent (session text, viewer bigint, at_ms bigint);
    CREATE UNLOGGED TABLE received (session text, title text, company text, is_marked boolean)`);

  const insert = async (table, rows) => {
    for (let from = 0; from < rows.length; from += 20_000) {
      const json = JSON.stringify(rows.slice(from, from + 20_000));
      await oracleSql(`INSERT INTO ${table} SELECT * FROM json_populate_recordset(NULL::${table}, $1)`, [json]);
    }
  };
  await insert('first_rows', await project.sql('SELECT id, title, company FROM profiles'));

  let position = 0;
  /** Lets Postgres discard its log. After a crash a slot repeats transactions. */
  const readSlot = async () => {
    const lines = await project.sql(
      `SELECT xid::text, data FROM pg_logical_slot_get_changes($1, NULL, NULL, 'include-timestamp', 'on') WHERE data NOT LIKE 'BEGIN%'`,
      [slot],
    );
    const repeated = await oracleSql('SELECT DISTINCT xid FROM lines WHERE xid = ANY($1)', [
      lines.map(({ xid }) => xid),
    ]);
    const known = new Set(repeated.map(({ xid }) => xid));
    await insert(
      'lines',
      lines.flatMap((line) => (known.has(line.xid) ? [] : { ...line, position: ++position })),
    );
  };

  /** A change's time is the running maximum of the commit times of rows and of this connector's heartbeats. */
  const buildVersions = (heartbeat) =>
    oracleSql(String.raw`
      ANALYZE lines;
      CREATE UNLOGGED TABLE versions AS
      WITH counted AS (
        SELECT DISTINCT xid FROM lines WHERE data LIKE 'table public.%' OR data LIKE 'message:%prefix: ${heartbeat},%'),
      commits AS (
        SELECT xid, max(floor(extract(epoch FROM substring(data FROM '\(at (.*)\)')::timestamptz) * 1000)::bigint)
          OVER (ORDER BY position) AS at_ms
        FROM lines JOIN counted USING (xid) WHERE data LIKE 'COMMIT%')
      SELECT substring(data FROM 'id\[bigint\]:(\d+)')::bigint AS id, at_ms, position,
        substring(data FROM 'title\[text\]:''([^'']*)''') AS title, substring(data FROM 'company\[text\]:''([^'']*)''') AS company
      FROM lines JOIN commits USING (xid) WHERE data LIKE 'table public.profiles:%'
      UNION ALL SELECT id, 0, 0, title, company FROM first_rows;
      CREATE INDEX ON versions (id, at_ms, position); ANALYZE versions, sent, received`);

  return {
    readSlot,
    recordSent: (views) =>
      insert(
        'sent',
        views.map(({ sessionId, viewerId, timestamp }) => ({ session: sessionId, viewer: viewerId, at_ms: timestamp })),
      ),

    async compare() {
      await project.use(async (evert) => {
        const rows = [];
        for await (const { value, headers } of evert.tail('enriched-views', {
          fromStart: true,
          untilCaughtUp: true,
          headers: true,
        })) {
          rows.push({
            session: value.sessionId,
            title: value.viewer?.title,
            company: value.viewer?.company,
            is_marked: 'evert.mark' in headers,
          });
        }
        await insert('received', rows);
      });
      await readSlot();
      await buildVersions((await project.status('members-db')).slot.name);
      const [comparison] = await oracleSql(`
        SELECT count(s.session)::int AS sent, count(*) FILTER (WHERE r.session IS NULL)::int AS missing,
          (SELECT count(*) - count(DISTINCT session) FROM received)::int AS doubled,
          count(*) FILTER (WHERE s.session IS NULL)::int AS invented, count(*) FILTER (WHERE is_marked)::int AS marked,
          count(*) FILTER (WHERE (r.title, r.company) IS DISTINCT FROM (v.title, v.company))::int AS wrong,
          count(*) FILTER (WHERE v.company IS DISTINCT FROM p.company)::int AS "unlikeNewest",
          count(*) FILTER (WHERE v.id IS NOT NULL AND v.company IS NULL)::int AS "ofDeleted"
        FROM sent s FULL JOIN received r USING (session)
        LEFT JOIN LATERAL (SELECT * FROM versions WHERE id = s.viewer AND at_ms <= s.at_ms ORDER BY at_ms DESC, position DESC LIMIT 1) v ON true
        LEFT JOIN (SELECT DISTINCT ON (id) * FROM versions ORDER BY id, position DESC) p ON p.id = s.viewer`);
      return comparison;
    },
  };
}
