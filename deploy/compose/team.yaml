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
      # Names each title, tag and follow-up job, so that it does not search even if you reword its prompt.
      OPENAI_API_CONFIGS: '{"0": {"headers": {"x-sidecar-task": "{{TASK}}"}}}'
      ENABLE_FORWARD_USER_INFO_HEADERS: "true"
      # Open WebUI's own tools go with every chat, and a model that cannot call tools refuses them.
      DEFAULT_MODEL_METADATA: '{"capabilities": {"builtin_tools": false}}'
      # Without this, a new account sees no model until the administrator grants it one.
      BYPASS_MODEL_ACCESS_CONTROL: "true"
      ENABLE_OLLAMA_API: "false"
    ports: ["${WEBUI_BIND:-127.0.0.1}:8080:8080"]
    volumes: ["open-webui:/app/backend/data"]

volumes:
  open-webui:
