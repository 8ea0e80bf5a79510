# Each alert is silent after 20 minutes, and fires after 30: promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="noren", instance="a"}', values: 1x9 0 1x9 0x9}
    alert_rule_test:
      - {alertname: NorenDown, eval_time: 20m}
      - alertname: NorenDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: noren, instance: a}
            exp_annotations: {summary: "Prometheus cannot scrape a."}

  - interval: 1m
    input_series:
      - {series: 'noren_store_fallback{job="noren", instance="a"}', values: 0x9 1 0x9 1x9}
    alert_rule_test:
      - {alertname: NorenWithoutRedis, eval_time: 20m}
      - alertname: NorenWithoutRedis
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: noren, instance: a}
            exp_annotations: {summary: "a has lost Redis, and its limits follow their on_store_error."}

  - interval: 1m
    input_series:
      - {series: 'noren_refusals_total{job="noren", instance="a", cause="store_unavailable"}', values: 0x20 1+1x9}
      - {series: 'noren_refusals_total{job="noren", instance="a", cause="over_limit"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: NorenCannotDecide, eval_time: 20m}
      - alertname: NorenCannotDecide
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: noren, instance: a, cause: store_unavailable}
            exp_annotations: {summary: "a answers 503 with the cause store_unavailable."}

  - interval: 1m
    input_series:
      - {series: 'noren_store_errors_total{job="noren", instance="a"}', values: 3x25 4x4}
    alert_rule_test:
      - {alertname: NorenStoreErrors, eval_time: 20m}
      - alertname: NorenStoreErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, instance: a}
            exp_annotations: {summary: "The store of a has failed to decide."}

  - interval: 1m
    input_series:
      - {series: 'noren_store_evictions_total{job="noren", instance="a"}', values: 3x25 4x4}
    alert_rule_test:
      - {alertname: NorenCountersForgotten, eval_time: 20m}
      - alertname: NorenCountersForgotten
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, instance: a}
            exp_annotations: {summary: "a forgets counters that still count. Raise store.max_memory."}

  - interval: 1m
    input_series:
      - {series: 'noren_reloads_total{job="noren", instance="a", result="failure"}', values: 0x25 1x4}
      - {series: 'noren_reloads_total{job="noren", instance="a", result="success"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: NorenReloadFailed, eval_time: 20m}
      - alertname: NorenReloadFailed
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, instance: a, result: failure}
            exp_annotations: {summary: "a could not reload its config, and kept the old one."}

  - interval: 1m
    input_series:
      - {series: 'noren_no_room_total{job="noren", instance="a"}', values: 3x25 4x4}
    alert_rule_test:
      - {alertname: NorenNoRoom, eval_time: 20m}
      - alertname: NorenNoRoom
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, instance: a}
            exp_annotations: {summary: "a has turned callers away for lack of memory or descriptors."}

  - interval: 1m
    input_series:
      - {series: 'noren_budget_bytes{job="noren", instance="a"}', values: 100x30}
      - {series: 'noren_budget_used_bytes{job="noren", instance="a"}', values: 70x30}
      - {series: 'noren_budget_descriptors{job="noren", instance="a"}', values: 100x30}
      - {series: 'noren_budget_used_descriptors{job="noren", instance="a"}', values: 70x20 80x9}
    alert_rule_test:
      - {alertname: NorenBudgetNearlyFull, eval_time: 20m}
      - alertname: NorenBudgetNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, instance: a}
            exp_annotations: {summary: "Callers hold over three quarters of the memory or descriptors of a."}

  - interval: 1m
    input_series:
      - {series: 'noren_upstream_up{job="noren", instance="a", replica="r"}', values: 0x30}
      - {series: 'noren_upstream_up{job="noren", instance="b", replica="r"}', values: 1x20 0x9}
    alert_rule_test:
      - {alertname: NorenReplicaDown, eval_time: 20m}
      - alertname: NorenReplicaDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, replica: r}
            exp_annotations: {summary: "No gateway sends to the replica r."}

  - interval: 1m
    input_series:
      - {series: 'noren_responses_total{job="noren", instance="a", code="200"}', values: 0+100x30}
      - {series: 'noren_responses_total{job="noren", instance="a", code="502"}', values: 0+1x20 70+50x9}
    alert_rule_test:
      - {alertname: NorenManyServerErrors, eval_time: 20m}
      - alertname: NorenManyServerErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: noren}
            exp_annotations: {summary: "Over 5% of the responses have a 5xx status."}

  - interval: 1m
    input_series:
      - {series: 'noren_decisions_total{job="noren", instance="a", limit="api", result="passed"}', values: 0+200x30}
      - {series: 'noren_decisions_total{job="noren", instance="a", limit="api", result="rejected"}', values: 0+100x20 3000+1000x9}
      - {series: 'noren_decisions_total{job="noren", instance="a", limit="quiet", result="rejected"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: NorenRefusesMost, eval_time: 20m}
      - alertname: NorenRefusesMost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, limit: api}
            exp_annotations: {summary: "The limit api refuses most of its requests: a flood, or a limit that is too tight."}

  - interval: 1m
    input_series:
      - {series: 'noren_capacity_requests_total{job="noren", instance="a", backend="api", result="shed"}', values: 0x20 1+1x9}
      - {series: 'noren_capacity_requests_total{job="noren", instance="a", backend="api", result="queued"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: NorenSheds, eval_time: 20m}
      - alertname: NorenSheds
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: noren, instance: a, backend: api, result: shed}
            exp_annotations: {summary: "api is overloaded, and a sheds requests."}
