# All replicas share their models and indexes, so that one request stores one for all of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base  # or ../gpu
  - claim.yaml
patches:
  - path: deployment.yaml
