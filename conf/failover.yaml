# Two instances of a local model share the load, and a hosted provider takes over when both fail.
listen: 127.0.0.1:8080
admin: { listen: 127.0.0.1:9090, key: "${ADMIN_KEY}" }

providers:
  local:
    url: [http://127.0.0.1:8001/v1, http://127.0.0.1:8002/v1]
    concurrency: 64
  hosted:
    url: https://api.openai.com/v1
    key: ${OPENAI_API_KEY}

routes:
  - model: chat
    targets:
      - { provider: local, model: qwen3, context_window: 32000 }
    fallback:
      - { provider: hosted, model: gpt-4o-mini, context_window: 128000 }
    timeouts: { first_token: 20s }

tenants:
  shop:
    keys: ["${SHOP_KEY}"]
    limits: { requests: 600/min, tokens: 100000/min, concurrency: 32 }
  # This tenant's data never leaves the building, even when the local model is down.
  payroll:
    keys: ["${PAYROLL_KEY}"]
    providers: [local]
