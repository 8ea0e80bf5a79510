clients:
  ann: {keys: ["${ANN_KEY}"], group: research}
limits:
  - name: tokens
    key: group
    quota: 1M/day
    cost: {json: usage.total_tokens, estimate: 4000}
    on_missing_key: reject
