apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
  labels:
    search-sidecar/inject: "true" # the first of two changes to your own manifests
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      # A Service named vllm would set VLLM_PORT, which vLLM reads, to tcp://...
      enableServiceLinks: false
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.36.0
          command: [vllm, serve, Qwen/Qwen3-8B]
          args: [--enable-auto-tool-choice, --tool-call-parser=hermes, --reasoning-parser=qwen3]
          ports:
            - containerPort: 8000
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits: {nvidia.com/gpu: "1"}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  selector: {app: vllm}
  ports:
    - port: 8000
      targetPort: sidecar # the second: it was 8000
