listen: ${LISTEN}
admin: { listen: "${ADMIN}", key: demo-admin-key }

providers:
  flaky: { url: "${FLAKY}", key: simulated-key, ejection: off }
  sound: { url: "${SOUND}", key: simulated-key }

routes:
  - model: chat
    targets: [{ provider: flaky, model: simulated-large }]
    fallback: [{ provider: sound, model: simulated-small }]
    timeouts: { first_token: 2s, answer: 2s }

prices:
  simulated-large: { input: 2.50, output: 10 }
  simulated-small: { input: 0.15, output: 0.60 }

tenants:
  demo:
    keys: [demo-key]
    limits: { requests: 600/min, tokens: 100000/min }
  trial:
    keys: [trial-key]
    limits: { requests: 3/min, max_wait: 0s }
