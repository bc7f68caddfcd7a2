# ${NAME} comes from the Secret search-sidecar.
upstream: http://127.0.0.1:8000
store:
  url: ${DATABASE_URL}
integrations:
  search:
    providers:
      brave:
        key: ${BRAVE_API_KEY}
