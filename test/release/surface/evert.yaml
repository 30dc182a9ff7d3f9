# One part of each kind.
include: streams.yaml
audit: { every: 1s }
connectors:
  db:
    postgres: ${DATABASE_URL}
    heartbeat: 50ms
    tables:
      users: { partitions: 2 }
joins:
  enriched:
    stream: visits
    lookup:
      visitor: { table: users, on: userId, fields: [name] }
    # A visit of no length becomes a dead letter.
    select: [visitor.name, { rate: 1000 / ms }]
  long-visits: { stream: visits, where: ms > 5 }
aggregates:
  hourly: { stream: visits, by: userId, window: 1h, select: { visits: count(*) } }
steps:
  kept-visits: { stream: visits, module: steps.ts, run: [keepAll], by: userId }
archives:
  kept: { from: visits, to: archive }
indexes:
  people:
    from: users
    fields: { name: { type: text, facet: true }, joined: time }
