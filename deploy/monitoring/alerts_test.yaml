rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'toolcrib_calls_total{outcome="ok"}', values: 0+90x40}
      - {series: 'toolcrib_calls_total{outcome="unknown"}', values: _x15 0+10x25}
      - {series: 'toolcrib_follower_lag_seconds{instance="stuck"}', values: 0+60x40}
      - {series: 'toolcrib_follower_lag_seconds{instance="well"}', values: 1+1x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: ToolcribCallsFailing}
      - eval_time: 35m
        alertname: ToolcribCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over 5% of allowed calls did not run, or have an unknown outcome."}
      # One replica that follows is enough.
      - {eval_time: 35m, alertname: ToolcribFollowerBehind}
  - interval: 1m
    input_series:
      - {series: 'toolcrib_principals_problems{instance="a"}', values: 0x4 1x5 0x5}
      - {series: 'toolcrib_paused{instance="a"}', values: 0x4 1x5 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: ToolcribPrincipalsFileWrong}
      - {eval_time: 3m, alertname: ToolcribPausedAfterRestore}
      - eval_time: 7m
        alertname: ToolcribPrincipalsFileWrong
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: A replica ignores some or all of its principals file. Its log says which line is wrong.}
      - eval_time: 7m
        alertname: ToolcribPausedAfterRestore
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Policy's database was restored, and only admins are served. Redo what narrowed access, then resume."}
      - {eval_time: 13m, alertname: ToolcribPrincipalsFileWrong}
      - {eval_time: 13m, alertname: ToolcribPausedAfterRestore}
