apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-sidecar
  labels:
    search-sidecar/inject: "true"
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: search-sidecar
  template:
    metadata:
      labels:
        app.kubernetes.io/name: search-sidecar
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: search-sidecar
      containers: [] # from ../components/container
