rule_files: [../../deploy/alerts.yaml]
tests:
  - name: a root cause fires once, however many processes report it and outputs follow from it, and then clears
    interval: 1m
    input_series:
      - { series: 'evert_problem{job="evert",instance="a",name="db",code="STALE"}', values: 1 1 1 stale }
      - { series: 'evert_problem{job="evert",instance="b",name="db",code="STALE"}', values: 1 1 1 stale }
      - { series: 'evert_problem{job="evert",instance="a",name="people",code="STALE",root="db"}', values: 1 1 1 stale }
    alert_rule_test:
      - { eval_time: 0m, alertname: EvertProblem }
      - eval_time: 2m
        alertname: EvertProblem
        exp_alerts:
          - exp_labels: { job: evert, name: db, code: STALE, severity: critical }
            exp_annotations:
              summary: db has the problem STALE
              description: &advice Run `evert status` for the cause, the outputs that it affects, and the fix.
      - { eval_time: 4m, alertname: EvertProblem }
  - name: a first load and dead letters wake nobody, and warn when they last
    interval: 1m
    input_series:
      - { series: 'evert_problem{job="evert",name="users",code="LOADING"}', values: 1+0x400 }
      - { series: 'evert_problem{job="evert",name="totals",code="DEAD_LETTERS"}', values: 1+0x400 }
    alert_rule_test:
      - { eval_time: 1h, alertname: EvertProblem }
      - { eval_time: 1h, alertname: EvertChangeUnfinished }
      - eval_time: 6m
        alertname: EvertRecordsLeftOut
        exp_alerts:
          - exp_labels: { job: evert, name: totals, code: DEAD_LETTERS, severity: warning }
            exp_annotations: { summary: totals has left records out, description: *advice }
      - eval_time: 6h1m
        alertname: EvertChangeUnfinished
        exp_alerts:
          - exp_labels: { job: evert, name: users, code: LOADING, severity: warning }
            exp_annotations: { summary: users has had the problem LOADING for 6 hours, description: *advice }
  - name: silence is no health
    interval: 1m
    input_series:
      - { series: 'up{job="evert",instance="a"}', values: 1+0x9 0+0x10 }
      - { series: 'up{job="other",instance="b"}', values: 0+0x20 }
      - { series: 'evert_problems{job="evert",instance="a"}', values: 0+0x9 stale }
    alert_rule_test:
      - { eval_time: 9m, alertname: EvertProcessDown }
      - { eval_time: 9m, alertname: EvertUnmonitored }
      - eval_time: 12m
        alertname: EvertProcessDown
        exp_alerts:
          - exp_labels: { job: evert, instance: a, severity: critical }
            exp_annotations:
              summary: Evert does not answer on a
              description: Start it again. While a connector is down, its slot grows on the disk of Postgres.
      - eval_time: 16m
        alertname: EvertUnmonitored
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No process of Evert is being scraped
              description: No other rule can fire. Start `evert run`, and give Prometheus its address and a token.
