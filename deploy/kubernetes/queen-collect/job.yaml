# Collects a corpus on simulated markets. A replacement pod resumes from the volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: queen-collect
spec:
  backoffLimit: 4
  template:
    metadata:
      labels:
        app.kubernetes.io/name: queen-collect
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      # The adapter serves both objectives. They run in turn, because a corpus has one writer.
      initContainers:
        - name: collect-yield
          image: goant-queen
          command: [goant, queen, collect]
          args: [--out=/adapters/corpus.jsonl, --objective=yield, --runs=150, --rollouts=2, --threads=2]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: adapters, mountPath: /adapters}
            - {name: cache, mountPath: /tmp}
      containers:
        - name: collect-model
          image: goant-queen
          command: [goant, queen, collect]
          args: [--out=/adapters/corpus.jsonl, --objective=model, --runs=150, --rollouts=2, --threads=2]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: adapters, mountPath: /adapters}
            - {name: cache, mountPath: /tmp}
      volumes:
        - name: adapters
          persistentVolumeClaim:
            claimName: queen-adapters
        - name: cache
          emptyDir: {}
