apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: search-sidecar
spec:
  selector:
    matchLabels:
      search-sidecar/injected: "true"
  podMetricsEndpoints:
    - port: sidecar-admin
      interval: 15s
