apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: search-sidecar
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: search-sidecar
