# Replicas on PostgreSQL, before a model server that has a Service. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
components:
  - ../components/container
  - ../components/database
  - ../components/monitor # leave out without the Prometheus Operator
configMapGenerator:
  - name: search-sidecar
    files: [sidecar.yaml]
images:
  - name: search-sidecar
    newName: registry.example.com/search-sidecar
    newTag: 0.3.0
