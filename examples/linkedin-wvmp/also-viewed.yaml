# "People who viewed this profile also viewed": pairs of profiles that one session has seen, counted for each profile.
steps:
  viewed-together:
    stream: page-views
    module: also-viewed.ts
    run: viewedTogether
    by: sessionId
    schema: viewed-together.avsc
    key: profileId

aggregates:
  also-viewed:
    stream: viewed-together
    by: profileId
    select:
      others: top(otherId, 5)

indexes:
  also-viewed:
    from: also-viewed
    fields: { others.value: keyword, others.count: number }
