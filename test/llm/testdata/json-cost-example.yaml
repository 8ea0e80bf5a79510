# A daily token budget for each team, in front of an OpenAI-style API.
# People get keys of their own, and the provider's key stays here.
api_key: bearer
usage_path: /budget

clients:
  ann: {keys: [demo-key-1], group: research}
  bob: {keys: [demo-key-2], group: research}

routes:
  - name: llm
    match: {path: /v1/}
    upstream: https://llm.example.com
    set_headers: {Authorization: "Bearer ${PROVIDER_KEY}"}

upstream_timeout: 5m             # also how long an abandoned answer is still read

limits:
  - name: address
    rate: 600/1m

  - name: tokens
    key: group
    quota: 1M/day
    match: {method: POST}
    # Streams of the Responses API have their usage one level down.
    cost: {json: [usage.total_tokens, response.usage.total_tokens], estimate: 4000}

  - name: parallel
    key: client
    concurrency: 4
    on_missing_key: reject
