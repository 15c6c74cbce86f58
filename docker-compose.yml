# docker compose up                        the service, at http://127.0.0.1:8000
# docker compose --profile monitoring up   with Prometheus (9090) and Grafana (3000)
# Settings go in a file named .env beside this one: see docs/deployment.md.
name: jinyi

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

services:
  jinyi:
    <<: *confined
    image: jinyi:0.1.0
    # The image is on no registry, where its name could be a stranger's.
    pull_policy: build
    build:
      context: .
      dockerfile: docker/Dockerfile
      args: [PIP_INDEX_URL]
    init: true
    stop_grace_period: 60s
    ports:
      # To serve other machines, set JINYI_PUBLISH_ON=0.0.0.0 and JINYI_API_KEY. The container is
      # told this same address, and with no key it starts only if the address is loopback.
      - host_ip: &address ${JINYI_PUBLISH_ON:-127.0.0.1}
        published: ${JINYI_PORT:-8000}
        target: 8000
    env_file:
      - { path: .env, required: false }
    environment:
      JINYI_PUBLISH_ON: *address
      JINYI_LOCAL_PORT: "true"
      JINYI_HOST: 0.0.0.0
      JINYI_PORT: "8000"
      JINYI_API_KEY: ${JINYI_API_KEY:-}
      JINYI_MODEL: ${JINYI_MODEL:-default}
    volumes:
      - data:/data
      - ./models:/models:ro

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./docker/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana:12.1.1
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/jinyi.json
      # There is no account, and so no password: visitors can only look.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      # Each of these would otherwise call another host.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    volumes:
      - ./docker/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./docker/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./docker/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  data:
  prometheus:
  grafana:
