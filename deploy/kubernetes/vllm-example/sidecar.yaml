# ${NAME} comes from the Secret search-sidecar.
upstream: http://127.0.0.1:8000
integrations:
  search:
    providers:
      brave:
        key: ${BRAVE_API_KEY}
