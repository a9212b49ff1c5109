apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: camn
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: camn}
  maxReplicas: 4
