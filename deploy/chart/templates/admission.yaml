apiVersion: v1
kind: Service
metadata: {{- include "narrowgate.metadata" (list $ "admission") | nindent 2 }}
spec:
  selector: {{- include "narrowgate.selector" "admission" | nindent 4 }}
  ports:
    - { name: webhook, port: 443, targetPort: webhook }
{{- with .Values.admission.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "narrowgate.metadata" (list $ "admission") | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: narrowgate-admission }
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .targetCPUUtilization }} }
{{- end }}
{{- end }}
