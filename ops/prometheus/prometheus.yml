# Scrapes the services of docker-compose.yml. Elsewhere, list your own --metrics-listen addresses:
# every node of a cluster, and every worker.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: runclerk
    static_configs:
      - targets: ["server:9470"]
  - job_name: runclerk-worker
    static_configs:
      - targets: ["worker-1:9470", "worker-2:9470"]
