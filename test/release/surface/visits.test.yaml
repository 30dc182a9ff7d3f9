tests:
  - name: it fails, so that a difference is shown
    given:
      - { stream: visits, event: { at: 0, userId: 1, ms: 10 } }
    expect:
      long-visits: [{ ms: 11 }]
