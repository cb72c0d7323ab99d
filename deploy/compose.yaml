# Every port is published on the host's loopback only. See docs/guides/deploying.md.
name: goant

services:
  goant:
    image: goant:0.2.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # Ray starts separately, since an embedded Ray's dashboard listens on the container's loopback.
    command:
      - sh
      - -c
      - >-
        ray start --head --port=6379 --dashboard-host=0.0.0.0 --metrics-export-port=8080
        && exec goant serve --data /data --runs /runs --host 0.0.0.0 --ray 127.0.0.1:6379
    environment:
      GOANT_TOKEN: ${GOANT_TOKEN:?Set GOANT_TOKEN to a long random string}
      RAY_AUTH_MODE: token
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set RAY_AUTH_TOKEN to a different random string}
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0" # One node, on loopback.
      RAY_PROMETHEUS_HOST: http://127.0.0.1:9090
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8265:8265
    volumes:
      - ${GOANT_DATA:-data}:/data
      - runs:/runs
    healthcheck:
      test:
        - CMD-SHELL
        - 'wget -qO- --header "Authorization: Bearer $$GOANT_TOKEN" http://127.0.0.1:8000/readyz'
      interval: 15s
      start_period: 60s
    init: true
    shm_size: 4gb
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    network_mode: service:goant # Ray's metrics are on that container's loopback.
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus
    secrets: [goant_token, ray_token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set GRAFANA_PASSWORD}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./monitoring/grafana/datasource.yml:/etc/grafana/provisioning/datasources/goant.yml:ro
      - ./monitoring/grafana/provider.yml:/etc/grafana/provisioning/dashboards/goant.yml:ro
      - ./monitoring/grafana/goant.json:/var/lib/grafana/dashboards/goant.json:ro
    restart: unless-stopped

secrets:
  goant_token:
    environment: GOANT_TOKEN
  ray_token:
    environment: RAY_AUTH_TOKEN

volumes:
  data:
  runs:
  prometheus:
