clients:
  alice: {keys: [alice-key], plan: pro}
  bob: {keys: [bob-key]}
limits:
  - {name: address, key: ip, rate: 2000/5m}
  - {name: caller, key: client, rate: 5/30s, plans: {pro: 100/30s, partner: unlimited}}
  - {name: monthly, key: client, quota: 100/month, plans: {pro: {quota: 500/month, overage: allow}, partner: unlimited}}
  - {name: reports, key: client, rate: 1/s, queue: 5, match: {path: /report}}
  - {name: search, key: client, rate: 10/10s, dry_run: true, match: {path: /search}}
capacity: auto
access_log: off
