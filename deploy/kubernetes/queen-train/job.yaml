# Trains the adapter that vLLM serves. A replacement pod resumes from the last checkpoint.
apiVersion: batch/v1
kind: Job
metadata:
  name: queen-train
spec:
  backoffLimit: 4
  template:
    metadata:
      labels:
        app.kubernetes.io/name: queen-train
        goant/downloads-models: "true"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # PyTorch's CUDA 13 needs driver 580. Only NVIDIA's feature discovery sets this label.
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: nvidia.com/cuda.driver-version.major, operator: Gt, values: ["579"]}
              - matchExpressions:
                  - {key: nvidia.com/cuda.driver-version.major, operator: DoesNotExist}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # Without a usable driver, training would fall back to the CPU. This fails with the cause.
        - name: check-driver
          image: goant-queen
          command: [python, -c, "import torch; torch.cuda.init()"]
          env:
            # GKE mounts the driver's libraries here, and does not register them with the loader.
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      containers:
        - name: train
          image: goant-queen
          command: [goant, queen, train]
          args:
            - /adapters/corpus.jsonl
            - --out=/adapters/queen
            - --base-model=Qwen/Qwen2.5-1.5B-Instruct
            - --rank=8
            - --threads=2
          env:
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          resources:
            requests: {cpu: "2", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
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
