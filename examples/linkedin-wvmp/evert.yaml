include: [also-viewed.yaml]
server: { pages: site }

connectors:
  members-db:
    postgres: ${DATABASE_URL}
    tables:
      profiles: { from: public.profiles, changes: profile-edits }
      companies: { partitions: 2 }
      positions: { partitions: 2 }

streams:
  # Keyed by the viewed profile, and joined on the viewer: the join repartitions it.
  page-views: { schema: page-view.avsc, key: viewedProfileId, time: timestamp }

joins:
  enriched-views:
    stream: page-views
    lookup:
      viewer: { table: profiles, on: viewerId, fields: [name, title, company, industry] }

  # These two stay current: when a company is renamed, so is it in every member who has worked there.
  jobs:
    table: positions
    lookup:
      employer: { table: companies, on: company_id, fields: [name] }
    select: [id, profile_id, title, started, { company: employer.name }]
  members:
    table: profiles
    lookup:
      positions: { table: jobs, on: id, by: profile_id, many: true, fields: [title, company], orderBy: started desc }
    select: [name, headline, title, company, location, positions]

indexes:
  people:
    from: members
    fields: { name: text, headline: text, title: text, company: text, positions.company: { type: text, facet: true } }
  views:
    from: enriched-views
    timeSeries: { time: timestamp }
    fields:
      viewedProfileId: keyword
      viewerId: keyword
      timestamp: time
      source: keyword
      viewer.name: text
      viewer.title: { type: text, facet: true }
      viewer.company: keyword
