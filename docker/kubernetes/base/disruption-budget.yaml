apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: camn
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: camn}
