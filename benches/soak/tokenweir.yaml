# The mixed traffic's gateway. Each reload changes SLOTS, so that limiters are replaced while they are in use.
threads: 2
access_log: access.log
redis: redis://127.0.0.1:6379
cache: { memory: 4MiB }
tracing: { endpoint: "http://127.0.0.1:4318", sample: 10% }

providers:
  flaky:
    url: http://127.0.0.1:8000/v1
    key: provider-key
    api: chat
    concurrency: SLOTS
    limits: { tokens: 5000000/s }
    ejection: { after: 1000 }
  spare: { kind: anthropic, url: "http://127.0.0.1:8001/v1", key: provider-key, concurrency: 16 }

routes:
  - &plain
    model: plain
    targets: [{ provider: flaky }]
    fallback: [{ provider: spare }]
    timeouts: { first_token: 1s }
  - { <<: *plain, model: hedged, hedge_after: 10ms }
  - { <<: *plain, model: cached, cache: { match: exact, ttl: 5s } }
  - { <<: *plain, model: masked, plugins: [redact] }
  - { model: direct, targets: [{ provider: flaky }] }

prices:
  "*": { input: 0, output: 100 }

tenants:
  steady: { keys: [steady], limits: { concurrency: SLOTS, tokens: 1000000/s, budget: 5000/month } }
  restless: { keys: [restless], limits: { concurrency: SLOTS, tokens: 1000000/s, budget: 50000/month } }
