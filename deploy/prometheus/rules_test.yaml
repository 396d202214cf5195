rule_files: [rules.yaml]
tests:
  - input_series:
      - { series: 'up{job="tminus"}', values: 1x9 0x9 }
      - { series: 'tminus_late_duties{handler="a"}', values: 1x19 }
      - { series: 'tminus_late_duties{handler="b"}', values: 1x19 }
      - { series: 'tminus_paused{handler="b"}', values: 1x19 }
    alert_rule_test:
      - { eval_time: 8m, alertname: TminusDown, exp_alerts: [] }
      - eval_time: 18m
        alertname: TminusDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No tminus service is scheduling, or its database is away. See /healthz." }
      - eval_time: 1m
        alertname: TminusLate
        exp_alerts:
          - exp_labels: { severity: critical, handler: a }
            exp_annotations: { summary: "a is past its deadline. See: tminus status a" }
