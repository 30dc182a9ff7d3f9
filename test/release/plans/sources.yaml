# What the seed holds.
connectors:
  db:
    postgres: ${DATABASE_URL}
    tables:
      users: { partitions: 2, changes: user-edits, history: forever }
      companies: { partitions: 1, history: forever }
      positions: { partitions: 1, history: forever }
      prices: { partitions: 1, history: forever }
      devices: { partitions: 1, history: forever }
streams:
  visits: { schema: visit.avsc, key: userId, time: at, id: id, partitions: 1 }
joins:
  jobs:
    table: positions
    lookup:
      holder: { table: users, on: user_id, fields: [name] }
aggregates:
  totals: { stream: visits, by: page, select: { visits: count(*) } }
