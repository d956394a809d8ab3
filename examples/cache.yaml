# The claim says that its data is disposable, so podtailor gives each replica a disk of its own.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: thumbnails
  annotations:
    podtailor.io/data: scratch
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 2Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: resizer
spec:
  replicas: 2
  selector:
    matchLabels:
      app: resizer
  template:
    metadata:
      labels:
        app: resizer
    spec:
      containers:
        - name: resizer
          image: busybox:1.35
          command: [sleep, "86400"]
          volumeMounts:
            - name: thumbnails
              mountPath: /cache
      volumes:
        - name: thumbnails
          persistentVolumeClaim:
            claimName: thumbnails
