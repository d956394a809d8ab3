apiVersion: v1
kind: Service
metadata:
  {{- include "podtailor.metadata" (list . "podtailor") | nindent 2 }}
spec:
  selector:
    {{- include "podtailor.labels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "podtailor.metadata" (list $ "podtailor") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "podtailor.labels" $ | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ quote .interval }}}
{{- end }}
{{- end }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podtailor.metadata" (list $ "podtailor") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podtailor.labels" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: webhook}]
      from: {{ toJson .webhookFrom }}
    - ports: [{port: metrics}]
      from: {{ toJson .metricsFrom }}
{{- end }}
{{- end }}
