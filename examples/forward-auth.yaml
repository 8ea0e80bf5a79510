# Decisions for a proxy that you already run. Its side is in nginx-auth-request.conf,
# Caddyfile, traefik.yml or envoy/. There is no upstream, so the gateway stays closed.
forward_auth: {listen: "127.0.0.1:8082"}
limits:
  - {name: per-ip, key: ip, rate: 100/1m}
  - {name: login, key: ip, rate: 5/15m, match: {method: POST, path: /login}}
