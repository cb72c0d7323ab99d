# Holds corpus.jsonl, and the adapter in the directory `queen`.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: queen-adapters
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
