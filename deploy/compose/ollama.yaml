# On top of compose.yaml: Ollama and Open WebUI for one person. See docs/deploy.md.
services:
  ollama:
    image: ollama/ollama
    restart: unless-stopped
    environment:
      # Search results need room. At the default of 4,096 tokens, the sidecar has to shorten them.
      OLLAMA_CONTEXT_LENGTH: "16384"
    volumes: ["ollama:/root/.ollama"]
    # With an NVIDIA card:
    # gpus: all

  open-webui:
    image: ghcr.io/open-webui/open-webui:v0.12.4
    restart: unless-stopped
    environment:
      # Its Ollama connection works too, but shows neither status lines nor sources.
      OPENAI_API_BASE_URL: http://sidecar:8180/v1
      OPENAI_API_KEY: none
      # Names each title, tag and follow-up job, so that it does not search even if you reword its prompt.
      OPENAI_API_CONFIGS: '{"0": {"headers": {"x-sidecar-task": "{{TASK}}"}}}'
      # Open WebUI's own tools go with every chat, and a model that cannot call tools refuses them.
      DEFAULT_MODEL_METADATA: '{"capabilities": {"builtin_tools": false}}'
      ENABLE_OLLAMA_API: "false"
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["open-webui:/app/backend/data"]

volumes:
  ollama:
  open-webui:
