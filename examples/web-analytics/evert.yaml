server: { pages: site }

streams:
  page-views: { schema: page-view.avsc, key: sessionId, time: time, partitions: 2, retention: 7d }

steps:
  # Its schema has the country in place of the address, so the index holds no address.
  located-views:
    stream: page-views
    run:
      - countryOfIp: { file: sample-countries.mmdb }
    schema: located-view.avsc
    retention: 90d

indexes:
  views:
    from: located-views
    timeSeries: { time: time, shard: 1d, retention: 90d }
    fields: { time: time, sessionId: keyword, page: keyword, referrer: keyword, country: keyword }
