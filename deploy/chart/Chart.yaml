apiVersion: v2
name: podtailor
description: A mutating admission webhook that repairs Jobs, StatefulSets and Deployments
type: application
version: 0.1.0
appVersion: dev
# The webhook needs 1.29. On older clusters the chart installs only what the sweeper needs.
kubeVersion: ">=1.20.0-0"
