# With policies/elasticsearch.yaml, each tier runs on its own nodes, one pod to a node.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: es-master
spec:
  serviceName: es
  replicas: 3
  selector:
    matchLabels: {app: es, tier: master}
  template:
    metadata:
      labels: {app: es, tier: master}
    spec:
      containers:
        - name: elasticsearch
          image: elasticsearch:8.15.0
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: es-hot
spec:
  serviceName: es
  replicas: 2
  selector:
    matchLabels: {app: es, tier: hot}
  template:
    metadata:
      labels: {app: es, tier: hot}
    spec:
      containers:
        - name: elasticsearch
          image: elasticsearch:8.15.0
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: es-cold
spec:
  serviceName: es
  replicas: 1
  selector:
    matchLabels: {app: es, tier: cold}
  template:
    metadata:
      labels: {app: es, tier: cold}
    spec:
      containers:
        - name: elasticsearch
          image: elasticsearch:8.15.0
