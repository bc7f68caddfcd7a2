# On top of compose.yaml: Ollama and Open WebUI for one person. See docs/deploy.md.
services:
  ollama:
    image: ollama/ollama
    restart: unless-stopped
    environment:
      # Search results need room, and Ollama cuts a prompt that is too long without an error.
      OLLAMA_CONTEXT_LENGTH: "16384"
    volumes: ["ollama:/root/.ollama"]
    # With an NVIDIA card:
    # gpus: all

  open-webui:
    image: ghcr.io/open-webui/open-webui:v0.12.4
    restart: unless-stopped
    environment:
      OLLAMA_BASE_URL: http://sidecar:8180
      # Title, tag and follow-up jobs name their task here, so they do not search.
      OLLAMA_API_CONFIGS: '{"0": {"headers": {"x-sidecar-task": "{{TASK}}"}}}'
      ENABLE_OPENAI_API: "false"
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["open-webui:/app/backend/data"]

volumes:
  ollama:
  open-webui:
