connectors:
  members-db:
    postgres: ${DATABASE_URL}
    tables:
      profiles: { from: public.profiles, changes: profile-edits }

streams:
  # Keyed by the viewed profile, and joined on the viewer: the join repartitions it.
  page-views: { schema: page-view.avsc, key: viewedProfileId, time: timestamp }

joins:
  enriched-views:
    stream: page-views
    lookup:
      viewer: { table: profiles, on: viewerId, fields: [name, title, company, industry] }

indexes:
  people:
    from: profiles
    fields: { name: text, headline: text, title: text, company: keyword }
  views:
    from: enriched-views
    fields:
      viewedProfileId: keyword
      timestamp: time
      source: keyword
      viewer.name: text
      viewer.title: text
      viewer.company: keyword
