# Budgets for each team in front of OpenAI and Anthropic. People get keys of their
# own and keep their SDKs; the providers' keys stay here. See docs/llm.md.
api_key: [bearer, header:X-API-Key]   # where each SDK puts its key
usage_path: /budget

clients:
  ann: {keys: [demo-key-1], group: research}
  bob: {keys: [demo-key-2], group: research}

routes:
  - name: openai                      # base URL: http://127.0.0.1:8080/openai/v1
    match: {path: /openai/}
    strip_prefix: /openai
    upstream: https://api.openai.com
    set_headers: {Authorization: "Bearer ${OPENAI_KEY}"}

  - name: anthropic                   # base URL: http://127.0.0.1:8080/anthropic
    match: {path: /anthropic/}
    strip_prefix: /anthropic
    upstream: https://api.anthropic.com
    set_headers: {X-API-Key: "${ANTHROPIC_KEY}"}

# For a million tokens. These are made up: put in your models and your prices.
models:
  big-1: {input: $1.25, cached: $0.125, output: $10}
  "small-*": {input: $3, cached: $0.30, cache_write: $3.75, output: $15, max_output: 64k}

limits:
  - {name: address, rate: 600/1m}
  - {name: daily, key: group, quota: 5M/day, cost: tokens}
  - {name: spend, key: group, quota: $500/month, cost: tokens}
  - {name: speed, key: [client, model], rate: 100k/min, cost: tokens, match: {model: "big-*"}}
