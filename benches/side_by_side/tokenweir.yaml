# What every tokenweir contestant starts from. The limits are all checked, and too large to be reached.
listen: "${PROXY}"
admin: { listen: "${ADMIN}", key: bench-admin-key-0123456789abcdef }
threads: 1
state_dir: ./state
access_log: "off"

providers:
  main: { url: "http://${PROVIDER}/v1", key: bench-provider-key }
  spare: { url: "http://${SPARE_PROVIDER}/v1", key: bench-provider-key }

routes:
  - model: "${MODEL}"
    targets: [{ provider: main }]
    fallback: [{ provider: spare }]

tenants:
  bench:
    keys: ["${TENANT_KEY}"]
    limits: { requests: 1000000000/min, tokens: 1000000000000/min, concurrency: 100000 }
