tests:
  - name: a view shows the job that the viewer held then, even if it arrives late
    given:
      - { table: profiles, at: 2026-03-01T09:00:00Z, row: { id: 1, name: Member One, title: Analyst } }
      - { table: profiles, at: 2026-03-03T09:00:00Z, row: { id: 1, name: Member One, title: Director } }
      - stream: page-views
        event: { timestamp: 2026-03-04T12:00:00Z, viewerId: 1, viewedProfileId: 2, sessionId: a, source: feed }
      - stream: page-views
        event: { timestamp: 2026-03-02T12:00:00Z, viewerId: 1, viewedProfileId: 2, sessionId: b, source: feed }
    expect:
      enriched-views:
        - { sessionId: a, viewer: { title: Director } }
        - { sessionId: b, viewer: { title: Analyst } }

  - name: a view by a visitor who is signed out is kept
    given:
      - { stream: page-views, event: { timestamp: 1000, viewedProfileId: 2, sessionId: a, source: search } }
    expect:
      enriched-views:
        - { viewer: null, $miss: "viewer:null-key", $key: "2" }
