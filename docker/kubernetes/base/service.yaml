apiVersion: v1
kind: Service
metadata:
  name: camn
spec:
  selector: {app.kubernetes.io/name: camn}
  ports:
    - {name: http, port: 8000, targetPort: http}
