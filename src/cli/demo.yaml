listen: ${LISTEN}
admin: { listen: "${ADMIN}", key: demo-admin-key }
state_dir: ${STATE}
access_log: ${LOG}

providers:
  flaky: { url: "${FLAKY}", key: simulated-key, ejection: off }
  sound: { url: "${SOUND}", key: simulated-key }
  local: { url: "${LOCAL}", concurrency: 6 }

routes:
  - model: chat
    targets: [{ provider: flaky, model: simulated-large }]
    fallback: [{ provider: sound, model: simulated-small }]
    timeouts: { first_token: 5s, answer: 5s }
  - model: faq
    targets: [{ provider: sound, model: simulated-large }]
    cache: { match: exact, ttl: 1m }
  - model: summarize
    targets: [{ provider: local, model: simulated-local }]

prices:
  simulated-large: { input: 2.50, output: 10 }
  simulated-small: { input: 0.15, output: 0.60 }
  simulated-local: { input: 0.40, output: 0.80 }

tenants:
  demo:
    keys: [demo-key]
    limits: { requests: 600/min, tokens: 100000/min, budget: 5/day }
  trial:
    keys: [trial-key]
    limits: { requests: 3/min, max_wait: 0s }
  shop:
    keys: [shop-key]
    limits: { budget: 500/day }
  support:
    keys: [support-key]
    limits: { budget: 15000/month }
  research:
    keys: [research-key]
    priority: 5
    limits: { budget: 120/day, max_wait: 10s }
