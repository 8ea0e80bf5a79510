# The limits that need no response, so that forward auth can have them too. The soak adds them
# to the end of each config. Rates count for a minute or more, so that none is renewed within
# a story, except for those that are meant to be.
  - {name: address, rate: 1M/s, burst: 1000000}

  - {name: sliding, key: "header:X-Key", rate: 10/1m, match: {path: [/sliding, /soak.Service/sliding]}}
  - {name: fixed, key: "header:X-Key", rate: 10/1m, algorithm: fixed_window, match: {path: [/fixed, /soak.Service/fixed]}}
  - {name: bucket, key: "header:X-Key", rate: 10/10m, burst: 10, match: {path: [/bucket, /soak.Service/bucket]}}
  - {name: quota, key: "header:X-Key", quota: 10/lifetime, match: {path: [/quota, /soak.Service/quota]}}
  - {name: steady, key: "header:X-Key", rate: 10/500ms, match: {path: /steady}}
  - {name: ban, key: "header:X-Key", rate: 1/200ms, ban: 1h, match: {path: /ban}}

  - {name: narrow, key: "header:X-Key", rate: 3/1m, match: {path: /wide/narrow}}
  - {name: wide-rate, key: "header:X-Key", rate: 10/1m, match: {path: /wide/}}
  - {name: wide-quota, key: "header:X-Key", quota: 10/lifetime, match: {path: /wide/}}

  - {name: retry-sliding, key: "header:X-Key", rate: 1/3s, match: {path: /retry/sliding}}
  - {name: retry-fixed, key: "header:X-Key", rate: 1/3s, algorithm: fixed_window, match: {path: /retry/fixed}}
  - {name: retry-bucket, key: "header:X-Key", rate: 1/3s, burst: 1, match: {path: /retry/bucket}}

  # After one light request a key is refused a heavy one, yet is the least spent of all.
  - {name: light, counter: weight, key: "header:X-Key", rate: 1M/h, match: {path: /light}}
  - {name: heavy, counter: weight, key: "header:X-Key", rate: 1M/h, cost: 1000000, match: {path: /heavy}}

  # One request of a flood brings six new keys.
  - {name: flood-header, key: "header:X-Key", rate: 1000/5m, match: {path: /flood}}
  - {name: flood-cookie, key: "cookie:session", rate: 1000/5m, match: {path: /flood}}
  - {name: flood-query, key: "query:token", rate: 1000/5m, match: {path: /flood}}
  - {name: flood-bearer, key: "header:Authorization", rate: 1000/5m, algorithm: fixed_window, match: {path: /flood}}
  - {name: flood-address, rate: 1000/5m, match: {path: /flood}}
  - {name: flood-quota, key: "header:X-Key", quota: 1000/5m, match: {path: /flood}}
