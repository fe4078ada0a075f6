{{- $metadata := include "narrowgate.metadata" (list $ "monitoring") | fromYaml }}
{{- $metadata = merge (dict "labels" (deepCopy .Values.monitoring.labels)) $metadata }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: narrowgate }
  # The alert rules and the dashboard select on job="narrowgate".
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  narrowgate.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
