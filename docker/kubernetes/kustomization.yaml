# Create the Secret `jinyi` first: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [jinyi.yaml, postgres.yaml]
images:
  # Your own registry. The .invalid name keeps a cluster from pulling a stranger's `jinyi`.
  - { name: jinyi, newName: registry.invalid/jinyi, newTag: 0.1.0 }
