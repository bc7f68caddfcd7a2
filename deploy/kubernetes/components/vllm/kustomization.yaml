# Puts the sidecar in the pod of a vLLM Deployment labelled search-sidecar/inject: "true".
# vLLM must be the pod's first container. ../../vllm-example shows the use.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../container]
patches:
  - path: outlive-sidecar.yaml
    target: {kind: Deployment, labelSelector: search-sidecar/inject=true}
