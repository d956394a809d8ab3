# Nothing keeps these replicas off one node. podtailor adds a preferred anti-affinity.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: busybox:1.35
          command: [httpd, -f, -p, "8080"]
