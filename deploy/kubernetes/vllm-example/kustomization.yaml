# The sidecar in the pod of a vLLM. Put your own manifests in place of vllm.yaml. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [vllm.yaml]
components:
  - ../components/vllm
  - ../components/database
  - ../components/monitor # leave out without the Prometheus Operator
configMapGenerator:
  - name: search-sidecar
    files: [sidecar.yaml]
images:
  - name: search-sidecar
    newName: registry.example.com/search-sidecar
    newTag: 0.3.0
