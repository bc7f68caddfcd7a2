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
        # The gauge alone would miss a provider that is down but is back in rotation for each retry.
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
        # A provider in cooldown gets few calls, so its errors alone may never show it.
        expr: min by (job, provider) (sidecar_provider_up) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} has been out of rotation for half an hour."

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
        # refuses_tools is no fault: the request went on prompted, and searched.
        expr: |
          sum by (job, reason) (rate(sidecar_fallbacks_total{reason!="refuses_tools"}[30m]))
            / on (job) group_left sum by (job) (rate(sidecar_requests_total[30m])) > 0.1
          and sum by (job, reason) (increase(sidecar_fallbacks_total[30m])) >= 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fall back: {{ $labels.reason }}."

      - alert: SidecarPagesFailing
        # Pages that the settings refuse, or whose text the provider gave, were never tried. An unneeded one is no failure.
        expr: |
          sum by (job) (rate(sidecar_result_pages_total{status!~"read|given|refused|unneeded"}[30m]))
            / sum by (job) (rate(sidecar_result_pages_total{status!~"given|refused|unneeded"}[30m])) > 0.8
          and sum by (job) (increase(sidecar_result_pages_total{status!~"given|refused|unneeded"}[30m])) >= 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of result pages cannot be read."

      - alert: SidecarEvidenceThin
        expr: |
          sum by (job) (rate(sidecar_evidence_characters_sum[30m]))
            / sum by (job) (rate(sidecar_evidence_characters_count[30m])) < 200
          and sum by (job) (increase(sidecar_evidence_characters_count[30m])) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A search gives the model {{ $value | humanize }} characters on average.

      - alert: SidecarModelLostTools
        # A model that is always prompted is no fault. One that called tools until lately has had its server changed.
        expr: |
          sum by (job, model) (increase(sidecar_strategies_total{reason=~"refused|metadata"}[1h])) >= 10
          and sum by (job, model) (increase(sidecar_strategies_total{strategy="tools"}[1d])) >= 10
          unless sum by (job, model) (increase(sidecar_strategies_total{strategy="tools"}[1h])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} had tool calls until lately, and is now prompted."

      - alert: SidecarLogLinesLost
        expr: increase(sidecar_log_lines_lost_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its log."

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
