apiVersion: podtailor.io/v1
kind: Policy
metadata: {name: all, namespace: any, labels: {a: b}, annotations: {a: b}}
rules:
  - name: claims
    mode: enforce
    match:
      kinds: [Job, Deployment, StatefulSet, DaemonSet]
      namespaces: ["*"]
      names: ["z?"]
      images: ["*box:*"]
      labels: {matchExpressions: [{key: team, operator: DoesNotExist}]}
      podLabels: {matchLabels: {app: zk}}
      namespaceLabels: {}
      owned: true
      when: "object.spec.replicas > 1"
    exclude: {names: [canary]}
    sharedClaims: {strategy: perReplica, claims: [data], storageClassName: fast, size: 2Gi}
  - name: spread
    mode: warn
    antiAffinity: {type: required, topologyKey: topology.kubernetes.io/zone, minPods: 2, maxPods: 5}
  - name: expire
    jobTTL: {after: 1h30m, includeManaged: true, sweep: true}
  - name: ids
    zookeeper: {container: main, dataDir: /data, idOffset: 1, clusterDomain: example.internal}
  - name: place
    placement:
      nodeSelector: {disktype: ssd}
      nodeAffinity:
        required: [{matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]}]
        preferred: [{weight: 10, preference: {matchExpressions: [{key: cores, operator: Gt, values: ["8"]}]}}]
      tolerations: [{key: dedicated, operator: Equal, value: db, effect: NoExecute, tolerationSeconds: 30}]
      topologySpread: [{topologyKey: example.com/rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
      dropNodeName: true
  - name: router
    follow: {podLabels: {matchLabels: {app: shop}}, linger: 45}
