# The soak adds limits.yaml, a store, and for some gateways tls.
listen: 127.0.0.1:0
upstream: ["http://${REPLICA_1}", "http://${REPLICA_2}"]
upstream_ca: ${CERTIFICATE}
capacity: auto
access_log: access.log
admin: {listen: "127.0.0.1:0", token: "${ADMIN_TOKEN}"}
trusted_proxies: 127.0.0.1
usage_path: /mixed/usage
clients:
  listed: {keys: ["${CLIENT_KEY}"]}
client_lookup: {url: "${LOOKUP}"}
jwt: {secret: "${JWT_SECRET}"}
routes:
  - {name: provider, match: {path: [/mixed/provider, /llm/]}, upstream: "https://${PROVIDER}", set_headers: {Authorization: "Bearer ${PROVIDER_KEY}"}, allow_anonymous: true}
  - {name: impatient, match: {path: /mixed/impatient}, upstream: "https://${PROVIDER}", upstream_timeout: 2s}
  - {name: scarce, match: {path: /mixed/scarce}, upstream: "http://${SCARCE}", capacity: 4}

limits:
  - {name: slots, key: "header:X-Key", concurrency: 3, match: {path: /slots}}
  - {name: login, key: client, rate: 10/1m, match: {path: /login}}

  - {name: account, key: "header:X-Key", quota: 1M/lifetime, match: {path: [/mixed/, /soak.Service/mixed]}}
  - {name: account-slots, key: "header:X-Key", concurrency: 1000, match: {path: [/mixed/, /soak.Service/mixed]}}
  - {name: account-costs, key: "header:X-Key", quota: 1M/lifetime, cost: {json: cost, estimate: 5}, match: {path: /mixed/costly}}
  - {name: queue, key: "header:X-Key", rate: 5/s, queue: 1000, match: {path: /mixed/queue}}
  - {name: closed, key: ["cookie:session", "query:token"], rate: 0/s, match: {path: /mixed/closed}}
  - {name: clients, key: client, rate: 1M/s, on_missing_key: reject, match: {path: /mixed/clients}}
  - {name: users, key: user, rate: 1M/s, on_missing_key: reject, match: {path: /mixed/users}}

  - {name: billed, key: user, quota: 10/lifetime, match: {path: [/billed, /soak.Service/billed]}}
  - {name: tokens, key: user, quota: 5000/lifetime, cost: tokens, match: {path: /llm/}}
