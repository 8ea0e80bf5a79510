# Alert rules for Prometheus. Name this file under rule_files, and call the scrape job noren.
groups:
  - name: noren
    rules:
      - alert: NorenDown
        expr: up{job="noren"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."

      - alert: NorenWithoutRedis
        expr: noren_store_fallback == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost Redis, and its limits follow their on_store_error."

      - alert: NorenSheds
        expr: rate(noren_capacity_requests_total{result="shed"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} is overloaded, and {{ $labels.instance }} sheds requests."

      - alert: NorenCannotDecide
        expr: sum by (job, instance, cause) (rate(noren_refusals_total{cause=~"store_unavailable|identity_unavailable"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers 503 with the cause {{ $labels.cause }}."

      - alert: NorenStoreErrors
        expr: increase(noren_store_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} has failed to decide."

      - alert: NorenCountersForgotten
        expr: increase(noren_store_evictions_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} forgets counters that still count. Raise store.max_memory."

      - alert: NorenReloadFailed
        expr: increase(noren_reloads_total{result="failure"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload its config, and kept the old one."

      - alert: NorenNoRoom
        expr: increase(noren_no_room_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has turned callers away for lack of memory or descriptors."

      - alert: NorenBudgetNearlyFull
        expr: >-
          noren_budget_used_bytes / noren_budget_bytes > 0.75
          or noren_budget_used_descriptors / noren_budget_descriptors > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callers hold over three quarters of the memory or descriptors of {{ $labels.instance }}."

      - alert: NorenReplicaDown
        expr: max by (job, replica) (noren_upstream_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No gateway sends to the replica {{ $labels.replica }}."

      - alert: NorenManyServerErrors
        expr: >-
          sum by (job) (rate(noren_responses_total{code=~"5.."}[5m]))
          / sum by (job) (rate(noren_responses_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the responses have a 5xx status."

      - alert: NorenRefusesMost
        expr: >-
          sum by (job, limit) (rate(noren_decisions_total{result="rejected"}[5m]))
          / sum by (job, limit) (rate(noren_decisions_total[5m])) > 0.5
          and sum by (job, limit) (rate(noren_decisions_total{result="rejected"}[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The limit {{ $labels.limit }} refuses most of its requests: a flood, or a limit that is too tight."
