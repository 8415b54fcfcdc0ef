# Prometheus alert rules for tokenweir. List this file under `rule_files`.
#
# A counter's series first appears with the value 1, which `increase` does not see. So the rules that must fire on the
# first occurrence also look for a series that was not there before.
groups:
  - name: tokenweir
    rules:
      - alert: TokenweirProviderKeyRejected
        expr: |
          sum by (instance, provider) (
            increase(tokenweir_attempts_total{result="bad_key"}[15m]) > 0
            or (tokenweir_attempts_total{result="bad_key"} unless tokenweir_attempts_total{result="bad_key"} offset 15m)
            or resets(tokenweir_attempts_total{result="bad_key"}[15m]) > 0
          )
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.provider }} rejects the key of {{ $labels.instance }}"
          description: Replace the key in its file, and reload. A fallback may be hiding this from clients.

      - alert: TokenweirProviderOutOfCredit
        expr: |
          sum by (instance, provider) (
            increase(tokenweir_attempts_total{result="no_credit"}[15m]) > 0
            or (tokenweir_attempts_total{result="no_credit"} unless tokenweir_attempts_total{result="no_credit"} offset 15m)
            or resets(tokenweir_attempts_total{result="no_credit"}[15m]) > 0
          )
        labels: { severity: critical }
        annotations:
          summary: "The account at {{ $labels.provider }} has no credit left"
          description: Add credit, or drain the provider.

      - alert: TokenweirChangeRefused
        expr: tokenweir_last_change_failed == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its last reload or upgrade"
          description: The old configuration still runs, but a restart may fail. Standard error has the cause.

      - alert: TokenweirRedisDown
        expr: tokenweir_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis"
          description: It is on its own share of limits and budgets, or is refusing calls, as `on_outage` says.

      - alert: TokenweirLedgerFailing
        expr: tokenweir_ledger_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its ledger"
          description: Usage is waiting in memory, and a restart would lose it. Make room in `state_dir`.

      - alert: TokenweirBudgetRunningOut
        expr: max by (tenant, key, per) (tokenweir_budget_spent_usd / (tokenweir_budget_limit_usd > 0)) >= 0.9
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} {{ $labels.key }} has spent {{ $value | humanizePercentage }} of its budget for the {{ $labels.per }}"
          description: When it is gone, calls get 429 `insufficient_quota`.

      - alert: TokenweirRequestsFailing
        expr: |
          sum by (route) (rate(tokenweir_requests_total{outcome="failed"}[5m]))
            / sum by (route) (rate(tokenweir_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests on {{ $labels.route }} fail"
          description: No provider gave these a whole answer. See `reason` in the access log.

      - alert: TokenweirProviderDown
        expr: max by (provider, model) (tokenweir_instance_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Every instance of {{ $labels.provider }} is out for {{ $labels.model }}"
          description: Calls go to other targets first.

      - alert: TokenweirQueueStanding
        expr: sum by (instance, provider) (tokenweir_queue_depth) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The queue for {{ $labels.provider }} on {{ $labels.instance }} does not empty"
          description: Raise the provider's limits if it can take more, or add a target.

      - alert: TokenweirSwitchLeftOn
        expr: tokenweir_switch_on == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The switch {{ $labels.switch }} is still on at {{ $labels.instance }}"
          description: "`tokenweir switch` says whether somebody set it or pressure did."
