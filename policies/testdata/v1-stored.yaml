apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zk}
spec:
  selector: {matchLabels: {app: zk}}
  replicas: 2
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      status: {}
  template:
    metadata:
      labels: {app: zk}
      annotations:
        podtailor.io/applied: >-
          {"v":1,
          "volumes":[{"name":"work","from":{"claimName":"work"},"to":"ephemeral"},{"name":"tmp","from":{"claimName":"tmp"},"to":"emptyDir"}],
          "volumeClaimTemplates":["data"],
          "podAffinity":[{"labelSelector":{"matchLabels":{"app":"zk"}},"topologyKey":"region"}],
          "antiAffinityRequired":[{"labelSelector":{"matchLabels":{"app":"zk"}},"topologyKey":"host"}],
          "antiAffinityPreferred":[{"weight":100,"podAffinityTerm":{"labelSelector":{"matchLabels":{"app":"zk"}},"topologyKey":"zone"}}],
          "nodeAffinityRequired":[{"matchExpressions":[{"key":"pool","operator":"Exists"}]}],
          "nodeAffinityPreferred":[{"weight":5,"preference":{"matchExpressions":[{"key":"spot","operator":"DoesNotExist"}]}}],
          "tolerations":[{"key":"ours","operator":"Exists"}],
          "topologySpread":[{"maxSkew":1,"topologyKey":"rack","whenUnsatisfiable":"ScheduleAnyway","labelSelector":{"matchLabels":{"app":"zk"}}}],
          "initContainers":["podtailor-zookeeper-id"],
          "searches":["peers.default.svc.cluster.local"],
          "nodeSelector":{"disktype":"ssd"},
          "nodeName":"node-1",
          "empty":["affinity"]}
    spec:
      nodeSelector: {disktype: ssd}
      dnsConfig: {searches: [peers.default.svc.cluster.local]}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: zk}}, topologyKey: region}]
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: zk}}, topologyKey: host}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, podAffinityTerm: {labelSelector: {matchLabels: {app: zk}}, topologyKey: zone}}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 5, preference: {matchExpressions: [{key: spot, operator: DoesNotExist}]}}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: zk}}}
      tolerations: [{key: mine, operator: Exists}, {key: ours, operator: Exists}]
      initContainers:
        - {name: podtailor-zookeeper-id, image: zookeeper, resources: {}, terminationMessagePolicy: File}
        - {name: prepare, image: busybox}
      containers: [{name: main, image: zookeeper}]
      volumes:
        - name: work
          ephemeral:
            volumeClaimTemplate:
              metadata: {}
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
