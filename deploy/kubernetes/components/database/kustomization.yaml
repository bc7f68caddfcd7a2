apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: needs-database.yaml
    target: {kind: Deployment, labelSelector: search-sidecar/inject=true}
