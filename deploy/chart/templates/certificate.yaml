{{- if .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podtailor.metadata" (list . "podtailor-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podtailor.metadata" (list . "podtailor-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: podtailor-ca
  secretName: podtailor-ca
  duration: 87600h
  # With the same key, a renewed CA still accepts the certificate that the pods are serving.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: podtailor-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podtailor.metadata" (list . "podtailor-ca") | nindent 2 }}
spec:
  ca: {secretName: podtailor-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podtailor.metadata" (list . "podtailor") | nindent 2 }}
spec:
  secretName: podtailor-tls
  dnsNames: [podtailor.{{ .Release.Namespace }}.svc]
  duration: {{ .Values.certificate.lifetime }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: podtailor-ca}
{{- else }}
# The built-in issuer fills this in. It is listed here so that an uninstall removes it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "podtailor.metadata" (list . "podtailor-self-signed") | nindent 2 }}
type: Opaque
{{- end }}
