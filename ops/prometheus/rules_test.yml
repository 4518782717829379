# promtool test rules ops/prometheus/rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy server fires nothing
    interval: 1m
    input_series:
      - { series: 'up{job="runclerk",instance="a"}', values: 1x70 }
      - { series: 'runclerk_leader{instance="a"}', values: 1x70 }
      - { series: 'runclerk_accepting{instance="a"}', values: 1x70 }
      - { series: 'runclerk_problems{instance="a",part="duty"}', values: 0x70 }
      - { series: 'runclerk_slots{instance="a"}', values: 8x70 }
      - { series: 'runclerk_queue_oldest_wait_seconds{instance="a"}', values: 3x70 }
      - { series: 'runclerk_executions_total{instance="a",status="lost"}', values: 4x70 }
      - { series: 'runclerk_executions_total{instance="a",status="errored"}', values: 9x70 }
      - { series: 'runclerk_approvals_pending{instance="a"}', values: 0x70 }
      - { series: 'runclerk_append_duration_seconds_bucket{instance="a",le="0.01"}', values: 0+100x70 }
      - { series: 'runclerk_append_duration_seconds_bucket{instance="a",le="1"}', values: 0+100x70 }
      - { series: 'runclerk_append_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x70 }
      - { series: 'runclerk_store_bytes{instance="a",stream="output"}', values: 95x70 }
      - { series: 'runclerk_output_budget_bytes{instance="a"}', values: 100x70 }
      - { series: 'runclerk_read_model_lag_changes{instance="a"}', values: 12x70 }
      - { series: 'runclerk_checkpoint_age_seconds{instance="a"}', values: 4x70 }
      - { series: 'runclerk_worker_connected{instance="a"}', values: 1x70 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 60m, exp_samples: [] }

  - name: each fault fires its alert
    interval: 1m
    input_series:
      - { series: 'up{job="runclerk",instance="a"}', values: 0x70 }
      - { series: 'runclerk_leader{instance="a"}', values: 0x70 }
      - { series: 'runclerk_accepting{instance="a"}', values: 0x70 }
      - { series: 'runclerk_problems{instance="a",part="duty"}', values: 1x70 }
      - { series: 'runclerk_slots{instance="a"}', values: 0x70 }
      - { series: 'runclerk_queue_oldest_wait_seconds{instance="a"}', values: 900x70 }
      - { series: 'runclerk_executions_total{instance="a",status="lost"}', values: 0+1x70 }
      - { series: 'runclerk_executions_total{instance="a",status="errored"}', values: 0+2x70 }
      - { series: 'runclerk_approvals_pending{instance="a"}', values: 2x70 }
      - { series: 'runclerk_append_duration_seconds_bucket{instance="a",le="0.01"}', values: 0x70 }
      - { series: 'runclerk_append_duration_seconds_bucket{instance="a",le="1"}', values: 0+100x70 }
      - { series: 'runclerk_append_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x70 }
      - { series: 'runclerk_store_bytes{instance="a",stream="output"}', values: 150x70 }
      - { series: 'runclerk_output_budget_bytes{instance="a"}', values: 100x70 }
      - { series: 'runclerk_read_model_lag_changes{instance="a"}', values: 50000x70 }
      - { series: 'runclerk_checkpoint_age_seconds{instance="a"}', values: 900x70 }
      - { series: 'runclerk_worker_connected{instance="a"}', values: 0x70 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="RunclerkDown"}', value: 1 }
          - { labels: '{alertname="RunclerkNoLeader"}', value: 1 }
          - { labels: '{alertname="RunclerkNotAccepting"}', value: 1 }
          - { labels: '{alertname="RunclerkHasAProblem"}', value: 1 }
          - { labels: '{alertname="RunclerkNoWorkers"}', value: 1 }
          - { labels: '{alertname="RunclerkQueueIsSlow"}', value: 1 }
          - { labels: '{alertname="RunclerkExecutionsLost"}', value: 1 }
          - { labels: '{alertname="RunclerkExecutionsErrored"}', value: 1 }
          - { labels: '{alertname="RunclerkApprovalsWaiting"}', value: 1 }
          - { labels: '{alertname="RunclerkLogIsSlow"}', value: 1 }
          - { labels: '{alertname="RunclerkOutputOverBudget"}', value: 1 }
          - { labels: '{alertname="RunclerkReadModelBehind"}', value: 1 }
          - { labels: '{alertname="RunclerkCheckpointIsOld"}', value: 1 }
          - { labels: '{alertname="RunclerkWorkerCutOff"}', value: 1 }
