apiVersion: 1
providers:
  - name: jinyi
    type: file
    options:
      path: /etc/grafana/dashboards
