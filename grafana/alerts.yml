# Prometheus rules. docs/monitoring.md says what to do about each.
groups:
  - name: search-sidecar
    rules:
      - alert: SidecarDown
        # The job's name must contain "sidecar", as it does in deploy/.
        expr: up{job=~".*sidecar.*"} == 0 or absent(up{job=~".*sidecar.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A sidecar does not answer Prometheus, or none is found.

      - alert: SidecarUpstreamFailing
        # A share alone would page for the one failure of a quiet hour.
        expr: |
          sum by (job) (rate(sidecar_requests_total{outcome="upstream_error"}[10m]))
            / sum by (job) (rate(sidecar_requests_total[10m])) > 0.05
          and sum by (job) (increase(sidecar_requests_total{outcome="upstream_error"}[10m])) >= 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model server fails {{ $value | humanizePercentage }} of requests.

      - alert: SidecarSearchDown
        # The bench alone would miss a provider that is down: it leaves the bench for each retry.
        expr: |
          max by (job) (sidecar_provider_up) == 0
          or (
            sum by (job) (increase(sidecar_searches_total{status="error"}[15m])) >= 3
            unless sum by (job) (increase(sidecar_searches_total{status="success"}[15m])) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No search provider works.

      - alert: SidecarProviderFailing
        expr: |
          sum by (job, provider) (rate(sidecar_searches_total{status="error"}[30m]))
            / sum by (job, provider) (rate(sidecar_searches_total{status=~"success|error"}[30m])) > 0.25
          and sum by (job, provider) (increase(sidecar_searches_total{status="error"}[30m])) >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} fails {{ $value | humanizePercentage }} of its calls."

      - alert: SidecarProviderBenched
        # A benched provider gets few calls, so its errors alone may never show it.
        expr: min by (job, provider) (sidecar_provider_up) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} has been benched for half an hour."

      - alert: SidecarQuotaLow
        # No metric holds the quota's size. The most that was lately left stands in for it.
        expr: |
          min by (job, provider) (sidecar_provider_quota_remaining)
            <= 0.1 * max by (job, provider) (max_over_time(sidecar_provider_quota_remaining[30d]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} has {{ $value }} calls left."

      - alert: SidecarFallingBack
        expr: |
          sum by (job, reason) (rate(sidecar_fallbacks_total[30m]))
            / on (job) group_left sum by (job) (rate(sidecar_requests_total[30m])) > 0.1
          and sum by (job, reason) (increase(sidecar_fallbacks_total[30m])) >= 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fall back: {{ $labels.reason }}."

      - alert: SidecarStoreDown
        expr: min by (job) (sidecar_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A sidecar cannot use its database.

      - alert: SidecarBusy
        # One process has one core, however many the machine has.
        expr: rate(process_cpu_seconds_total[5m]) > 0.8 and on (job, instance) sidecar_active_requests
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its one core."
