# Without this key no pod starts. Each would otherwise keep quotas and settings of its own, in SQLite.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search-sidecar
spec:
  template:
    spec:
      containers:
        - name: search-sidecar
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: search-sidecar, key: DATABASE_URL}
