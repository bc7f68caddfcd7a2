apiVersion: v1
kind: Service
metadata:
  name: search-sidecar
spec:
  selector:
    app.kubernetes.io/name: search-sidecar
  ports:
    - {name: http, port: 8180, targetPort: sidecar}
