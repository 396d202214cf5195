# For a scrape job named tminus, with an API token as its `authorization`.
groups:
  - name: tminus
    rules:
      - alert: TminusDown
        expr: (max(up{job="tminus"}) or vector(0)) == 0 or max(tminus_scheduler_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No tminus service is scheduling, or its database is away. See /healthz.
      - alert: TminusLate
        expr: max by (handler) (tminus_late_duties) > 0 unless max by (handler) (tminus_paused) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.handler }} is past its deadline. See: tminus status {{ $labels.handler }}"
      - alert: TminusNoWorker
        expr: max by (handler) (tminus_worker_slots) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No worker serves the queue of {{ $labels.handler }}."
      # Raise the limit for handlers that rest on holidays.
      - alert: TminusBehind
        expr: |
          time() - max by (handler) (tminus_last_completed_business_date_seconds) > 4 * 86400
          and max by (handler) (tminus_next_fire_seconds) > 0
        labels: { severity: warning }
        annotations:
          summary: "The last date that {{ $labels.handler }} completed is over four days old."
