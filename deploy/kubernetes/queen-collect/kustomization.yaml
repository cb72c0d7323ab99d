# Stage 1 of 3, on CPUs only. A pod holds its GPUs from scheduling on, also while it waits or runs
# an init container, so each stage is applied after the previous one completes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: goant
resources:
  - adapters.yaml
  - job.yaml
components:
  - ../queen-image
