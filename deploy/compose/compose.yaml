# The sidecar, SearXNG, Prometheus and Grafana beside a model server that already runs. See docs/deploy.md.
name: search-sidecar

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

services:
  sidecar:
    <<: *service
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      SIDECAR_UPSTREAM: ${UPSTREAM:?set it to the model server, such as http://host.docker.internal:8000}
      SIDECAR_SEARCH: ${SEARCH:-http://searxng:8080}
      SIDECAR_CONFIG: /etc/search-sidecar/sidecar.yaml
      UPSTREAM_API_KEY: ${UPSTREAM_API_KEY:-}
      # Passed on if set. A key alone turns nothing on: name its provider in SEARCH.
      BRAVE_API_KEY:
      EXA_API_KEY:
      KAGI_API_KEY:
      PARALLEL_API_KEY:
      TAVILY_API_KEY:
      YOU_API_KEY:
    ports:
      - ${BIND:-127.0.0.1}:8180:8180
      - 127.0.0.1:9180:9180
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - sidecar:/data
      - ./config:/etc/search-sidecar:ro
    read_only: true
    cap_drop: [ALL]
    # Longer than the sidecar waits for answers under way.
    stop_grace_period: 135s

  searxng:
    <<: *service
    # Not pinned: its engines break as the sites that they read change, and only new releases mend them.
    image: searxng/searxng:${SEARXNG_TAG:-latest}
    environment:
      SEARXNG_SECRET: ${SEARXNG_SECRET:?set it to a random string}
      FORCE_OWNERSHIP: "false"
    volumes:
      - ./searxng.yml:/etc/searxng/settings.yml:ro

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../grafana/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/search-sidecar.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../../grafana/dashboard.json:/etc/grafana/dashboards/search-sidecar.json:ro

volumes:
  sidecar:
  prometheus:
  grafana:
