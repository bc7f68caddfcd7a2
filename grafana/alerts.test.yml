# promtool test rules grafana/alerts.test.yml
# Each test also holds a near miss that must stay quiet. Samples are a minute apart.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ai/search-sidecar", instance="dead"}', values: 1 0x9}
      - {series: 'up{job="ai/search-sidecar", instance="restarted"}', values: 1 1 1 1 0 0 1x4}
      - {series: 'up{job="node", instance="unrelated"}', values: 0x10}
    alert_rule_test:
      - alertname: SidecarDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: ai/search-sidecar, instance: dead}
            exp_annotations: &down {summary: "A sidecar does not answer Prometheus, or none is found."}
      - alertname: SidecarDown
        eval_time: 20m # every pod has gone
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: *down

  - interval: 1m
    input_series:
      - {series: 'sidecar_requests_total{job="a", instance="1", outcome="upstream_error"}', values: 0+1x20}
      - {series: 'sidecar_requests_total{job="a", instance="2", outcome="ok"}', values: 0+9x20}
      - {series: 'sidecar_requests_total{job="quiet", outcome="upstream_error"}', values: 0x12 1x8}
      - {series: 'sidecar_requests_total{job="bad-clients", outcome="refused"}', values: 0+9x20}
    alert_rule_test:
      - alertname: SidecarUpstreamFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: The model server fails 10% of requests.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_provider_up{job="a", provider="brave"}', values: 0x40}
      - {series: 'sidecar_provider_up{job="a", provider="exa"}', values: 1x20 0x20}
      - {series: 'sidecar_provider_up{job="b", provider="exa"}', values: 1x40}
    alert_rule_test:
      - {alertname: SidecarSearchDown, eval_time: 20m, exp_alerts: []}
      - alertname: SidecarSearchDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: No search provider works.}
      - alertname: SidecarProviderBenched
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, provider: brave}
            exp_annotations: {summary: brave has been out of rotation for half an hour.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_provider_up{job="retrying", provider="searxng"}', values: 1 0 0 1 0 0 1 0 0 1 0}
      - {series: 'sidecar_searches_total{job="retrying", status="error"}', values: 0+1x10}
      - {series: 'sidecar_searches_total{job="failing-over", status="error"}', values: 0+1x10}
      - {series: 'sidecar_searches_total{job="failing-over", status="success"}', values: 0+1x10}
    alert_rule_test:
      - alertname: SidecarSearchDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: retrying}
            exp_annotations: {summary: No search provider works.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_searches_total{job="a", provider="brave", status="error"}', values: 0+1x40}
      - {series: 'sidecar_searches_total{job="a", provider="brave", status="success"}', values: 0+1x40}
      - {series: 'sidecar_searches_total{job="a", provider="brave", status="cached"}', values: 0+50x40}
      - {series: 'sidecar_searches_total{job="a", provider="exa", status="error"}', values: 0+1x40}
      - {series: 'sidecar_searches_total{job="a", provider="exa", status="success"}', values: 0+9x40}
    alert_rule_test:
      - alertname: SidecarProviderFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, provider: brave}
            exp_annotations: {summary: brave fails 50% of its calls.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_provider_quota_remaining{job="a", instance="1", provider="brave"}', values: 1000 80x10}
      - {series: 'sidecar_provider_quota_remaining{job="a", instance="2", provider="brave"}', values: 1000 80x10}
      - {series: 'sidecar_provider_quota_remaining{job="a", instance="new", provider="brave"}', values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
      - {series: 'sidecar_provider_quota_remaining{job="a", instance="1", provider="exa"}', values: 100 80x10}
      - {series: 'sidecar_provider_quota_remaining{job="a", instance="1", provider="kagi"}', values: 0x11}
    alert_rule_test:
      - alertname: SidecarQuotaLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, provider: brave}
            exp_annotations: {summary: brave has 80 calls left.}
          - exp_labels: {severity: warning, job: a, provider: kagi}
            exp_annotations: {summary: kagi has 0 calls left.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_requests_total{job="a", outcome="ok"}', values: 0+20x40}
      - {series: 'sidecar_fallbacks_total{job="a", reason="often"}', values: 0+5x40}
      - {series: 'sidecar_fallbacks_total{job="a", reason="seldom"}', values: 0+1x40}
      - {series: 'sidecar_fallbacks_total{job="a", reason="refuses_tools"}', values: 0+5x40}
    alert_rule_test:
      - alertname: SidecarFallingBack
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, reason: often}
            exp_annotations: {summary: "25% of requests fall back: often."}

  - interval: 1m
    input_series:
      - {series: 'sidecar_store_up{job="a", instance="1"}', values: 1x5}
      - {series: 'sidecar_store_up{job="a", instance="2"}', values: 1 0x4}
      - {series: 'sidecar_store_up{job="failover", instance="1"}', values: 1x3 0 0}
    alert_rule_test:
      - alertname: SidecarStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: A sidecar cannot use its database.}

  - interval: 1m
    input_series:
      - {series: 'process_cpu_seconds_total{job="a", instance="busy"}', values: 0+54x20}
      - {series: 'process_cpu_seconds_total{job="a", instance="calm"}', values: 0+30x20}
      - {series: 'process_cpu_seconds_total{job="vllm", instance="busy"}', values: 0+60x20}
      - {series: 'sidecar_active_requests{job="a", instance="busy"}', values: 0x20}
      - {series: 'sidecar_active_requests{job="a", instance="calm"}', values: 0x20}
    alert_rule_test:
      - alertname: SidecarBusy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: busy}
            exp_annotations: {summary: busy uses 90% of its one core.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_result_pages_total{job="a", status="unreachable"}', values: 0+6x40}
      - {series: 'sidecar_result_pages_total{job="a", status="late"}', values: 0+3x40}
      - {series: 'sidecar_result_pages_total{job="a", status="read"}', values: 0+1x40}
      - {series: 'sidecar_result_pages_total{job="usual", status="failed"}', values: 0+2x40}
      - {series: 'sidecar_result_pages_total{job="usual", status="read"}', values: 0+2x40}
      - {series: 'sidecar_result_pages_total{job="answered", status="unneeded"}', values: 0+9x40}
      - {series: 'sidecar_result_pages_total{job="answered", status="read"}', values: 0+1x40}
      - {series: 'sidecar_result_pages_total{job="intranet", status="refused"}', values: 0+9x40}
      - {series: 'sidecar_result_pages_total{job="quiet", status="late"}', values: 0x15 5x25}
    alert_rule_test:
      - alertname: SidecarPagesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: 90% of result pages cannot be read.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_evidence_characters_sum{job="a"}', values: 0+50x40}
      - {series: 'sidecar_evidence_characters_count{job="a"}', values: 0+1x40}
      - {series: 'sidecar_evidence_characters_sum{job="snippets"}', values: 0+700x40}
      - {series: 'sidecar_evidence_characters_count{job="snippets"}', values: 0+1x40}
    alert_rule_test:
      - alertname: SidecarEvidenceThin
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: A search gives the model 50 characters on average.}

  - interval: 1m
    input_series:
      - {series: 'sidecar_strategies_total{job="a", model="qwen", strategy="tools", reason="default"}', values: 0+1x30 30x90}
      - {series: 'sidecar_strategies_total{job="a", model="qwen", strategy="prompted", reason="refused"}', values: 0x30 0+1x90}
      - {series: 'sidecar_strategies_total{job="a", model="gemma", strategy="prompted", reason="refused"}', values: 0+1x120}
    alert_rule_test:
      - alertname: SidecarModelLostTools
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: info, job: a, model: qwen}
            exp_annotations: {summary: "qwen had tool calls until lately, and is now prompted."}

  - interval: 1m
    input_series:
      - {series: 'sidecar_log_lines_lost_total{job="a", instance="full"}', values: 0x15 9x5}
      - {series: 'sidecar_log_lines_lost_total{job="a", instance="mended"}', values: 0 9x20}
    alert_rule_test:
      - alertname: SidecarLogLinesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, instance: full}
            exp_annotations: {summary: full cannot write its log.}
