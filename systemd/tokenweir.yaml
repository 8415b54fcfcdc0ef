# tokenweir's configuration. The manual is in /usr/share/doc/tokenweir.
#
# After a change:  sudo systemctl reload tokenweir
#
# Keep secrets in files, as below. A reload reads files again, but the environment is fixed when the service starts.

listen: 127.0.0.1:8080

admin:
  listen: 127.0.0.1:9090
  key: { file: secrets/admin.key }

providers:
  main:
    url: https://api.openai.com/v1
    # Put your provider's key in this file.
    key: { file: secrets/main.key }

  # spare:
  #   kind: anthropic
  #   key: { file: secrets/spare.key }

routes:
  - model: "*"
    targets:
      - provider: main
    # fallback:
    #   - { provider: spare, model: claude-haiku-4-5 }

tenants:
  default:
    # Made when the package was installed. `tokenweir key new` makes more.
    keys: [{ name: first, file: secrets/default-tenant.key }]
    # limits: { requests: 600/min, tokens: 100000/min, concurrency: 32 }

# One file for each further tenant, each starting with `tenants:`.
include: tenants.d/*.yaml
