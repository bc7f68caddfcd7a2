# Add settings here, then: docker compose kill -s HUP sidecar
upstream_api_key: ${UPSTREAM_API_KEY}
