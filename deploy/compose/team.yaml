# On top of compose.yaml: Open WebUI for a team, before a vLLM with one shared key. See docs/deploy.md.
services:
  sidecar:
    environment:
      SIDECAR_CONFIG: /etc/search-sidecar/team.yaml

  open-webui:
    image: ghcr.io/open-webui/open-webui:v0.12.4
    restart: unless-stopped
    environment:
      OPENAI_API_BASE_URL: http://sidecar:8180/v1
      OPENAI_API_KEY: ${UPSTREAM_API_KEY:?set it to the key that vLLM was started with}
      # Title, tag and follow-up jobs name their task here, so they do not search.
      OPENAI_API_CONFIGS: '{"0": {"headers": {"x-sidecar-task": "{{TASK}}"}}}'
      ENABLE_FORWARD_USER_INFO_HEADERS: "true"
      ENABLE_OLLAMA_API: "false"
    ports: ["${WEBUI_BIND:-127.0.0.1}:8080:8080"]
    volumes: ["open-webui:/app/backend/data"]

volumes:
  open-webui:
