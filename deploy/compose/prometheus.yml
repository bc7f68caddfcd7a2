global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: search-sidecar
    static_configs:
      - targets: ["sidecar:9180"]
