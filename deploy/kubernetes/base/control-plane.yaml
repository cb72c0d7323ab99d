apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: goant
spec:
  # Journals are SQLite files, so this must be a block volume and not a network file system.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 200Gi
---
apiVersion: v1
kind: Service
metadata:
  name: goant
spec:
  selector:
    app.kubernetes.io/name: goant
  # A server without a Ray connection still serves results and queues runs.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8000
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: goant
spec:
  # One server owns the runs. Its replacement resumes the interrupted ones.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: goant
  template:
    metadata:
      labels:
        app.kubernetes.io/name: goant
        goant/ray-node: "true"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A Ray driver finds its node in the process list and connects through sockets in /tmp/ray.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # A sidecar that makes this pod a Ray node with no CPUs. It hosts the map and the islands.
        - name: ray-node
          image: goant
          restartPolicy: Always
          command:
            - ray
            - start
            - --address=goant-ray-head-svc:6379
            - --num-cpus=0
            - --object-store-memory=4000000000
            - --metrics-export-port=8080
            - --block
          env:
            - name: RAY_AUTH_MODE
              value: token
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: goant, key: auth_token}
          ports:
            - name: metrics
              containerPort: 8080
          startupProbe:
            exec:
              command: [test, -S, /tmp/ray/session_latest/sockets/raylet]
            periodSeconds: 2
            failureThreshold: 150
          resources:
            requests: {cpu: "1", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      containers:
        - name: goant
          image: goant
          command: [goant, serve]
          args:
            - --data=/data
            - --runs=/runs
            - --host=0.0.0.0
            - --ray=goant-ray-head-svc:6379
            - --threads=4
            - --max-running=4
          env:
            - name: GOANT_TOKEN
              valueFrom:
                secretKeyRef: {name: goant, key: api_token}
            - name: RAY_AUTH_MODE
              value: token
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: goant, key: auth_token}
            # The dashboard URL shown to users, which `kubectl port-forward` serves.
            - name: RAY_OVERRIDE_DASHBOARD_URL
              value: http://127.0.0.1:8265
            - name: GOANT_CACHE
              value: /cache
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            # /readyz needs the token, and an httpGet probe cannot read a secret.
            exec:
              command:
                - sh
                - -c
                - 'wget -qO- --header "Authorization: Bearer $GOANT_TOKEN" http://127.0.0.1:8000/readyz'
            timeoutSeconds: 5
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: storage, mountPath: /data, subPath: data}
            - {name: storage, mountPath: /runs, subPath: runs}
            - {name: storage, mountPath: /cache, subPath: cache}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: storage
          persistentVolumeClaim:
            claimName: goant
        - name: tmp
          emptyDir: {}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 5Gi}
