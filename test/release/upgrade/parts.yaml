# The indexes are in the test, which changes them to make a second generation.
connectors:
  db:
    postgres: ${DATABASE_URL}
    heartbeat: 50ms
    tables:
      users: { partitions: 4, changes: user-edits }
      teams: { partitions: 2 }
    outboxes:
      outbox: { route: type, streams: { visit: visits } }

streams:
  visits: { schema: visit.avsc, key: page, time: at, partitions: 4 }
  plays: { schema: play.avsc, key: userId, time: at, partitions: 1, idle: forever }

joins:
  enriched:
    stream: visits
    lookup:
      visitor: { table: users, on: userId, fields: [name, team_id] }
      team: { table: teams, on: visitor.team_id, fields: [name] }
    # A visit of no length becomes a dead letter.
    select: [n, at, visitor.name, { team: team.name, rate: 1000 / ms }]
  rosters:
    table: teams
    lookup:
      members: { table: users, on: id, by: team_id, many: true, fields: [name], orderBy: id desc }
  members:
    table: users
    lookup:
      team: { table: teams, on: team_id, fields: [name] }
    select: [id, name, { team: team.name }]

aggregates:
  hourly:
    stream: plays
    by: game
    window: 1h
    partitions: 2
    select:
      plays: count(*)
      total: sum(ms)
      least: min(ms)
      latest: last(n)
      players: approx_count_distinct(userId)
      median: approx_percentile(ms, 0.5)
      keenest: top(userId, 100)
  sessions:
    stream: plays
    by: userId
    window: { gap: 30m }
    select: { plays: count(*) }

steps:
  # User 9 has the one late play.
  counted: { stream: plays, where: userId < 9, module: steps.ts, run: [countPlays], by: userId }
  totals: { stream: plays, module: steps.ts, fold: addUp, by: game, schema: total.avsc }

archives:
  kept: { from: visits, to: archive }
