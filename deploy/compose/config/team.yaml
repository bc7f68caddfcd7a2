upstream_api_key: ${UPSTREAM_API_KEY}
users:
  # Whoever has the shared key can send this header, so only Open WebUI may have the key.
  identify_by: header
  header: X-OpenWebUI-User-Email  # X-OpenWebUI-User-Id keeps addresses out of the audit log
  rate_limit: 60/hour
