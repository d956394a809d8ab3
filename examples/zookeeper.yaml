# As written, all three servers start as number 1 and cannot resolve each other's names.
# podtailor adds an init container that writes each server's id, and a DNS search domain.
apiVersion: v1
kind: Service
metadata:
  name: ensemble
spec:
  clusterIP: None
  selector:
    app: keeper
  ports:
    - name: client
      port: 2181
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: keeper
spec:
  serviceName: ensemble
  replicas: 3
  selector:
    matchLabels:
      app: keeper
  template:
    metadata:
      labels:
        app: keeper
    spec:
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsUser: 1000
        fsGroup: 1000
      containers:
        - name: zookeeper
          image: zookeeper:3.6.2
          env:
            - name: ZOO_SERVERS
              value: >-
                server.1=keeper-0:2888:3888;2181
                server.2=keeper-1:2888:3888;2181
                server.3=keeper-2:2888:3888;2181
            - name: ZOO_DATA_LOG_DIR
              value: /data
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
