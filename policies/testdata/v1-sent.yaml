apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zk}
spec:
  selector: {matchLabels: {app: zk}}
  replicas: 2
  template:
    metadata: {labels: {app: zk}}
    spec:
      nodeName: node-1
      affinity: {}
      tolerations: [{key: mine, operator: Exists}]
      initContainers: [{name: prepare, image: busybox}]
      containers: [{name: main, image: zookeeper}]
      volumes:
        - {name: work, persistentVolumeClaim: {claimName: work}}
        - {name: tmp, persistentVolumeClaim: {claimName: tmp}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
