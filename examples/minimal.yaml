# Each address may send 100 requests in any minute.
upstream: http://127.0.0.1:9001
limits:
  - {name: per-ip, key: ip, rate: 100/1m}
