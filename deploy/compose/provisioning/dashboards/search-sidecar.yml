apiVersion: 1
providers:
  - name: search-sidecar
    type: file
    options:
      path: /etc/grafana/dashboards
