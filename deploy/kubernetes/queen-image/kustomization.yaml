apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  # Set your registry here, for the Queen's three stages. Build the image with:
  # docker build -f deploy/Dockerfile --build-arg EXTRAS=queen -t goant-queen:0.2.0 .
  - name: goant-queen
    newName: goant-queen
    newTag: 0.2.0
