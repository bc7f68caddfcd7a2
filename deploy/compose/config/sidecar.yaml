# Add settings here, then: docker compose exec sidecar sh -c 'kill -HUP 1'
upstream_api_key: ${UPSTREAM_API_KEY}
