# Stage 3 of 3, on four GPUs. Apply it after the Job queen-train completes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: goant
resources:
  - ../base
  - vllm.yaml
  - network-policies.yaml
components:
  - ../queen-image
patches:
  - target: {kind: Deployment, name: goant}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --queen=http://queen:8000/v1
