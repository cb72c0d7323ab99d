apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: goant
resources:
  - namespace.yaml
  - control-plane.yaml
  - ray-cluster.yaml
  - network-policies.yaml
images:
  # Set your registry here. It also applies to the Ray pods, which must run the same version.
  - name: goant
    newName: goant
    newTag: 0.2.0
