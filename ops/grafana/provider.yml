apiVersion: 1
providers:
  - { name: runclerk, type: file, options: { path: /etc/grafana/dashboards } }
