# Each kind twice: bare, and with parts of the author's own in every list that podtailor adds to.
apiVersion: batch/v1
kind: Job
metadata: {name: bare-job}
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "busybox:1.35", volumeMounts: [{name: work, mountPath: /work}]}]
      volumes: [{name: work, persistentVolumeClaim: {claimName: scratch}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: full-job}
spec:
  parallelism: 2
  template:
    metadata:
      labels: {app: full-job}
      annotations: {team: shop}
    spec:
      restartPolicy: Never
      nodeSelector: {kubernetes.io/arch: amd64}
      tolerations: [{key: mine, operator: Exists}]
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 5, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: noisy}}}}
      containers: [{name: main, image: "busybox:1.35", volumeMounts: [{name: work, mountPath: /work}]}]
      volumes: [{name: work, persistentVolumeClaim: {claimName: local}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bare-deployment}
spec:
  replicas: 2
  selector: {matchLabels: {app: bare-deployment}}
  template:
    metadata: {labels: {app: bare-deployment}}
    spec:
      nodeName: node-1
      affinity: {}
      nodeSelector: {}
      tolerations: []
      containers: [{name: main, image: "busybox:1.35", volumeMounts: [{name: work, mountPath: /work}]}]
      volumes: [{name: work, persistentVolumeClaim: {claimName: scratch}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: full-deployment}
spec:
  replicas: 2
  selector: {matchLabels: {app: full-deployment}}
  template:
    metadata: {labels: {app: full-deployment}}
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
      tolerations: [{key: mine, operator: Exists}]
      topologySpreadConstraints:
        - {topologyKey: example.com/rack, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: full-deployment}}}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: mine, operator: Exists}]}}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 5, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: noisy}}}}
      containers:
        - name: main
          image: busybox:1.35
          env: [{name: PASSWORD, value: hunter2-s3cr3t}]
          volumeMounts: [{name: work, mountPath: /work}, {name: tmp, mountPath: /tmp}]
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: work, persistentVolumeClaim: {claimName: scratch}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: colocated}
spec:
  replicas: 2
  selector: {matchLabels: {app: colocated}}
  template:
    metadata: {labels: {app: colocated}}
    spec:
      affinity:
      containers: [{name: main, image: "busybox:1.35", volumeMounts: [{name: work, mountPath: /work}]}]
      volumes: [{name: work, persistentVolumeClaim: {claimName: kept}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: bare-set}
spec:
  replicas: 2
  serviceName: peers
  selector: {matchLabels: {app: bare-set}}
  template:
    metadata: {labels: {app: bare-set}}
    spec:
      containers: [{name: main, image: "busybox:1.35", volumeMounts: [{name: work, mountPath: /work}]}]
      volumes: [{name: work, persistentVolumeClaim: {claimName: unused}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: full-set}
spec:
  replicas: 2
  serviceName: peers
  selector: {matchLabels: {app: full-set}}
  template:
    metadata: {labels: {app: full-set}}
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
      tolerations: [{key: mine, operator: Exists}]
      dnsConfig: {searches: [example.com]}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 5, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: noisy}}}}
      initContainers: [{name: prepare, image: "busybox:1.35"}]
      containers:
        - name: main
          image: zookeeper:3.9
          env: [{name: ZOO_SERVERS, value: "server.1=full-set-0:2888:3888 server.2=full-set-1:2888:3888"}]
          volumeMounts: [{name: data, mountPath: /data}, {name: log, mountPath: /datalog}, {name: work, mountPath: /work}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: unused}}
        - {name: work, persistentVolumeClaim: {claimName: scratch}}
  volumeClaimTemplates:
    - metadata: {name: log}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
