# With policies/router.yaml and the follower, one router runs on each node that runs a shop pod.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mysql-router
spec:
  selector:
    matchLabels:
      app: mysql-router
  template:
    metadata:
      labels:
        app: mysql-router
    spec:
      containers:
        - name: router
          image: mysql/mysql-router:8.0
