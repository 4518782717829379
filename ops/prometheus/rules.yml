groups:
  - name: runclerk
    rules:
      - alert: RunclerkDown
        expr: up{job=~"runclerk.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          action: "Read its log and start it again."
      - alert: RunclerkNoLeader
        expr: (sum(runclerk_leader) or vector(0)) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node leads, so every command is refused."
          action: "Start the server, or get two of the three nodes running and able to reach each other."
      - alert: RunclerkNotAccepting
        expr: runclerk_accepting == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The store is full or damaged, so commands are refused."
          action: "Run `runclerk status` on that node. It names the cause and the way out."
      - alert: RunclerkHasAProblem
        expr: runclerk_problems > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Something is wrong in the part {{ $labels.part }}."
          action: "Run `runclerk status`. It names the cause and the way out."
      - alert: RunclerkNoWorkers
        expr: runclerk_slots == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No worker offers a slot."
          action: "Start a worker, and check with `runclerk token list` that its token has not expired."
      - alert: RunclerkQueueIsSlow
        expr: runclerk_queue_oldest_wait_seconds > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An execution has been queued for over ten minutes."
          action: "Find it with `runclerk history --status queued`. `runclerk show` says what it waits for; if that is only a slot, add workers."
      - alert: RunclerkExecutionsLost
        expr: sum(increase(runclerk_executions_total{status="lost"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A worker vanished while it ran something."
          action: "List them with `runclerk history --status lost`, check what each had done, and `runclerk rerun` those that are safe to repeat."
      - alert: RunclerkExecutionsErrored
        expr: sum(increase(runclerk_executions_total{status="errored"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "runclerk could not run several executions."
          action: "Read the reasons in `runclerk history --status errored --json`, and run `runclerk doctor` on the workers."
      - alert: RunclerkApprovalsWaiting
        expr: runclerk_approvals_pending > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "Approvals have been waiting for half an hour."
          action: "Have a reviewer open the console's Review page."
      - alert: RunclerkLogIsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(runclerk_append_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Writes to the log take over 250 ms."
          action: "Check the fsync latency of the data directory's disk, and the round trip between nodes."
      - alert: RunclerkOutputOverBudget
        expr: runclerk_store_bytes{stream="output"} > ignoring (stream) (1.2 * runclerk_output_budget_bytes)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Retention is not keeping output within its budget."
          action: "Look for \"removing old output\" in the leader's log."
      - alert: RunclerkReadModelBehind
        expr: runclerk_read_model_lag_changes > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The read model cannot be written, and memory is growing."
          action: "Free disk space, then run `runclerk audit rebuild`."
      - alert: RunclerkCheckpointIsOld
        expr: runclerk_checkpoint_age_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The log has not been signed for five minutes."
          action: "Check that log.key is in the data directory and that its disk has room."
      - alert: RunclerkWorkerCutOff
        expr: runclerk_worker_connected == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot renew its lease."
          action: "Read its log: the server's address, its certificate or the worker's token is at fault."
