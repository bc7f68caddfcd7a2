apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        search-sidecar/injected: "true"
    spec:
      # Longer than the preStop pause and the sidecar's wait for answers under way, together.
      terminationGracePeriodSeconds: 135
      volumes:
        - name: sidecar-data
          emptyDir: {}
        - name: sidecar-config
          configMap: {name: search-sidecar}
