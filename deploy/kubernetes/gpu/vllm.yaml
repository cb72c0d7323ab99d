apiVersion: v1
kind: Service
metadata:
  name: queen
spec:
  selector:
    app.kubernetes.io/name: queen
  ports:
    - name: http
      port: 8000
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queen
spec:
  replicas: 1
  strategy:
    type: Recreate # A second pod would wait for the first one's GPUs.
  selector:
    matchLabels:
      app.kubernetes.io/name: queen
  template:
    metadata:
      labels:
        app.kubernetes.io/name: queen
        goant/downloads-models: "true"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # Any one of these labels marks an A100: NVIDIA's GPU operator sets the first.
            nodeSelectorTerms:
              - matchExpressions:
                  - key: nvidia.com/gpu.product
                    operator: In
                    values:
                      - NVIDIA-A100-SXM4-40GB
                      - NVIDIA-A100-SXM4-80GB
                      - NVIDIA-A100-PCIE-40GB
                      - NVIDIA-A100-80GB-PCIe
                  # The image's CUDA 13 needs driver 580.
                  - {key: nvidia.com/cuda.driver-version.major, operator: Gt, values: ["579"]}
              - matchExpressions:
                  - key: cloud.google.com/gke-accelerator
                    operator: In
                    values: [nvidia-tesla-a100, nvidia-a100-80gb]
                  # GKE does not label the driver's version.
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
        # Checks the adapter's question version, and derives vLLM's flags from its card. The model
        # needs a fraction of one GPU's memory, so each of the four runs a replica.
        - name: write-command
          image: goant-queen
          command: [sh, -c]
          args:
            - >-
              goant queen serve /adapters/queen --gpus=4 --host=0.0.0.0 --port=8000 --print
              > /cache/vllm-command
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: adapters, mountPath: /adapters, readOnly: true}
            - {name: cache, mountPath: /cache}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.36.0
          command: [sh, -c, 'read -r command < /cache/vllm-command && eval "exec $command"']
          env:
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: DO_NOT_TRACK, value: "1"}
            - {name: VLLM_HOST_IP, value: 127.0.0.1}
            # The image has no account for this user, and PyTorch looks up the user name.
            - {name: HOME, value: /cache}
            - {name: USER, value: queen}
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "12", memory: 48Gi}
            limits: {memory: 48Gi, nvidia.com/gpu: 4}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: adapters, mountPath: /adapters, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: adapters
          persistentVolumeClaim:
            claimName: queen-adapters
        - name: cache
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
