use_default_settings: true
server:
  # The limiter turns programs away. Only this Compose project's network can reach the instance.
  limiter: false
search:
  formats: [html, json]
