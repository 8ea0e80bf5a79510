store: {path: none}
clients:
  acme: {keys: [acme-key]}
routes:
  - {name: search, match: {path: /search}}
limits:
  - {name: searches, key: client, rate: 1/1m, match: {route: search}}
