# Prometheus alert rules for Evert. Scrape each deployment under a job of its own, whose name begins with "evert".
# Every process reports the problems of the whole deployment, so the rules leave out the instance.
groups:
  - name: evert
    rules:
      - alert: EvertProblem
        expr: max by (job, name, code) (evert_problem{root="", code!~"LOADING|DEAD_LETTERS|REJECTED|CONFIG_DIFFERS"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} has the problem {{ $labels.code }}"
          description: Run `evert status` for the cause, the outputs that it affects, and the fix.
      - alert: EvertRecordsLeftOut
        expr: max by (job, name, code) (evert_problem{root="", code=~"DEAD_LETTERS|REJECTED"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has left records out"
          description: Run `evert status` for the cause, the outputs that it affects, and the fix.
      - alert: EvertChangeUnfinished
        expr: max by (job, name, code) (evert_problem{root="", code=~"LOADING|CONFIG_DIFFERS"})
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has had the problem {{ $labels.code }} for 6 hours"
          description: Run `evert status` for the cause, the outputs that it affects, and the fix.
      - alert: EvertProcessDown
        expr: up{job=~"evert.*"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Evert does not answer on {{ $labels.instance }}"
          description: Start it again. While a connector is down, its slot grows on the disk of Postgres.
      - alert: EvertUnmonitored
        expr: absent(evert_problems)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No process of Evert is being scraped
          description: No other rule can fire. Start `evert run`, and give Prometheus its address and a token.
