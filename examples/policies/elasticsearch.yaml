# yaml-language-server: $schema=../../policies/policy.schema.json
apiVersion: podtailor.io/v1
kind: Policy
rules:
  - name: es-masters
    match:
      podLabels: {matchLabels: {app: es, tier: master}}
    placement:
      nodeSelector: {pool: es-master}
      topologySpread:
        - topologyKey: topology.kubernetes.io/zone
  - name: es-hot
    match:
      podLabels: {matchLabels: {app: es, tier: hot}}
    placement:
      nodeSelector: {disktype: ssd}
      tolerations:
        - {key: dedicated, value: es-hot, effect: NoSchedule}
  - name: es-cold
    match:
      podLabels: {matchLabels: {app: es, tier: cold}}
    placement:
      nodeAffinity:
        required:
          - matchExpressions: [{key: disktype, operator: In, values: [hdd]}]
  - name: es-all
    match:
      podLabels: {matchLabels: {app: es}}
    antiAffinity: {type: required}
    placement:
      dropNodeName: true
      nodeAffinity:
        preferred:
          - weight: 50
            preference:
              matchExpressions: [{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}]
