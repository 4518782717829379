# A server, two workers, Prometheus and Grafana, on this machine's loopback. See docs/operations.md.
name: runclerk

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-runclerk: &runclerk
  <<: *confined
  build: { context: ., dockerfile: ops/Dockerfile }
  read_only: true
  tmpfs: [/tmp]

x-worker: &worker
  <<: *runclerk
  command: [worker, --metrics-listen, ":9470", --log-format, json]
  environment:
    RUNCLERK_SERVER: https://server:8470
    RUNCLERK_TOKEN_FILE: /run/keys/worker/token
    RUNCLERK_CA_FILE: /run/keys/worker/ca.crt
  # The sandbox needs no capability and no root. It does create a user namespace and mount in it,
  # which Docker's default seccomp and AppArmor profiles forbid, and it needs an unmasked /proc to
  # mount its own. Every task runs under runclerk's own, stricter, seccomp filter.
  security_opt: ["no-new-privileges:true", "seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"]
  stop_grace_period: 10m
  depends_on:
    server: { condition: service_healthy }
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:9470/healthz"]
    interval: 10s

services:
  setup:
    <<: *runclerk
    restart: "no"
    entrypoint: [runclerk-setup]
    command: [/run/keys]
    network_mode: none
    volumes:
      - server-data:/var/lib/runclerk
      - server-keys:/run/keys/server
      - worker-1-keys:/run/keys/worker-1
      - worker-2-keys:/run/keys/worker-2
      - grafana-keys:/run/keys/grafana

  server:
    <<: *runclerk
    command:
      [serve, --listen, ":8470", --metrics-listen, ":9470", --slots, "0", --log-format, json,
       --tls-cert, /run/keys/server/tls.crt, --tls-key, /run/keys/server/tls.key]
    ports: ["127.0.0.1:8470:8470"]
    volumes:
      - server-data:/var/lib/runclerk
      - server-keys:/run/keys/server:ro
    depends_on:
      setup: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, curl, -fsS, --cacert, /run/keys/server/tls.crt, "https://127.0.0.1:8470/readyz"]
      interval: 5s

  worker-1:
    <<: *worker
    volumes: ["worker-1-data:/var/lib/runclerk", "worker-1-home:/home/runclerk", "worker-1-keys:/run/keys/worker:ro"]

  worker-2:
    <<: *worker
    volumes: ["worker-2-data:/var/lib/runclerk", "worker-2-home:/home/runclerk", "worker-2-keys:/run/keys/worker:ro"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./ops/prometheus:/etc/prometheus:ro", "prometheus-data:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/keys/grafana/password
    volumes:
      - ./ops/grafana/datasource.yml:/etc/grafana/provisioning/datasources/runclerk.yml:ro
      - ./ops/grafana/provider.yml:/etc/grafana/provisioning/dashboards/runclerk.yml:ro
      - ./ops/grafana/dashboard.json:/etc/grafana/dashboards/runclerk.json:ro
      - grafana-data:/var/lib/grafana
      - grafana-keys:/run/keys/grafana:ro
    depends_on:
      setup: { condition: service_completed_successfully }
      prometheus: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s

volumes:
  server-data:
  server-keys:
  worker-1-data:
  worker-1-home:
  worker-1-keys:
  worker-2-data:
  worker-2-home:
  worker-2-keys:
  prometheus-data:
  grafana-data:
  grafana-keys:
