# yaml-language-server: $schema=../../policies/policy.schema.json
apiVersion: podtailor.io/v1
kind: Policy
rules:
  - name: router-beside-shop
    match:
      names: [mysql-router]
    follow:
      podLabels: {matchLabels: {app: shop}}
      linger: 30s
