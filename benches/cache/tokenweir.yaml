listen: 127.0.0.1:8080
admin: { listen: 127.0.0.1:9090 }
threads: 1
state_dir: ./state
access_log: "off"
cache: { memory: 256MiB }

providers:
  main: { url: "http://127.0.0.1:8000/v1", key: bench-provider-key }

routes:
  - { model: proxied, targets: { provider: main } }
  - { model: exact, targets: { provider: main }, cache: { match: exact } }
  # Its entries are gone before those of `strict` are counted.
  - { model: missed, targets: { provider: main }, cache: { match: exact, ttl: 1s } }
  - { model: strict, targets: { provider: main }, cache: { match: semantic } }
  - { model: similarity, targets: { provider: main }, cache: { match: semantic, accept: similarity, threshold: 1 } }

tenants:
  bench:
    keys: [bench-tenant-key-0123456789abcdef]
    limits: { requests: 1000000000/min, tokens: 1000000000000/min, concurrency: 100000 }
