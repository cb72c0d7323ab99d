# Only evaluators run on the workers. They receive the panel through Ray, so they mount no data.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: goant-ray
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
    secretName: goant
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    # Ray's autoscaler, accepting the cluster CAs that Python 3.14 rejects by default.
    command: [python, -m, goant.cluster.autoscaler]
    args: ["--cluster-name=$(RAY_CLUSTER_NAME)", "--cluster-namespace=$(RAY_CLUSTER_NAMESPACE)"]
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      dashboard-host: 0.0.0.0
    template:
      metadata:
        labels:
          goant/ray-node: "true"
      spec:
        restartPolicy: Never # The autoscaler replaces pods and cannot track restarts.
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 10001
          runAsGroup: 10001
          seccompProfile:
            type: RuntimeDefault
        containers:
          - name: ray
            image: goant
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
              - {name: metrics, containerPort: 8080}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop: [ALL]
  workerGroupSpecs:
    - groupName: evaluators
      replicas: 1
      minReplicas: 1
      maxReplicas: 64 # 512 cores.
      rayStartParams: {}
      template:
        metadata:
          labels:
            goant/ray-node: "true"
        spec:
          restartPolicy: Never # The autoscaler replaces pods and cannot track restarts.
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: ray
              image: goant
              ports:
                - {name: metrics, containerPort: 8080}
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {cpu: "8", memory: 16Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
