# Plans for a paid API: a speed limit, a monthly quota and a monthly transfer.
upstream: http://127.0.0.1:9001
usage_path: /rate_limit          # callers read their own allowances here
# admin: {}                      # for reports, grants and blocks; see docs/billing.md

clients:
  # Each month starts on the customer's billing day, in their own time zone.
  acme: {keys: [demo-key-1], plan: pro, timezone: Asia/Tokyo, starts: 2026-01-31}
  studio: {keys: [demo-key-4], plan: team}
  hobby: {keys: [demo-key-2], plan: free}
  ops: {keys: [demo-key-3], plan: internal}

limits:
  - name: address
    rate: 2000/5m

  - name: speed
    key: client
    on_missing_key: reject       # an unknown or revoked key gets 401
    rate: 5/s
    plans: {team: 20/s, pro: 100/s, internal: unlimited}

  - name: monthly
    key: client
    quota: 10,000/month
    count_if: {status: [2xx, 3xx, 4xx]}   # our own errors are free
    plans:
      team: {quota: 100k/month, overage: 20%}
      pro: {quota: 1M/month, overage: allow}   # billed, and never refused
      internal: unlimited

  - name: transfer
    key: client
    bandwidth: 1GB/month
    plans:
      team: {bandwidth: 10GB/month, overage: 20%}
      pro: {bandwidth: 100GB/month, overage: allow}
      internal: unlimited
