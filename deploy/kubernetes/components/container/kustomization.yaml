# Adds the sidecar's container to each Deployment labelled search-sidecar/inject: "true".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target: {kind: Deployment, labelSelector: search-sidecar/inject=true}
  - path: container.yaml
    target: {kind: Deployment, labelSelector: search-sidecar/inject=true}
