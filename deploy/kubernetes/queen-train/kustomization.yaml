# Stage 2 of 3, on one GPU. Apply it after the Job queen-collect completes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: goant
resources:
  - network-policy.yaml
  - job.yaml
components:
  - ../queen-image
