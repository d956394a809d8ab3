# Nothing would ever delete this Job. podtailor gives it a TTL of a day.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: busybox:1.35
          command: [date]
