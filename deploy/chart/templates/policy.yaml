{{- $policy := .Values.policy }}
{{- if not $policy }}
  {{- $stored := lookup "v1" "ConfigMap" .Release.Namespace "podtailor-policy" }}
  {{- $policy = dig "data" "policy.yaml" (.Files.Get "default-policy.yaml") $stored }}
{{- else if not (kindIs "string" $policy) }}
  {{- $policy = printf "%s\n" (toYaml (merge (dict "apiVersion" "podtailor.io/v1" "kind" "Policy") $policy)) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podtailor.metadata" (list . "podtailor-policy") | nindent 2 }}
    app.kubernetes.io/component: policy
data:
  {{- /* toYaml drops a last blank line, and the stored text must come back to the byte. */}}
  {{- if and (hasSuffix "\n" $policy) (not (hasSuffix "\n\n" $policy)) }}
  {{- toYaml (dict "policy.yaml" $policy) | nindent 2 }}
  {{- else }}
  policy.yaml: {{ toJson $policy }}
  {{- end }}
