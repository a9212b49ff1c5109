apiVersion: apps/v1
kind: Deployment
metadata:
  name: camn
spec:
  template:
    spec:
      volumes:
        - name: data
          emptyDir: null
          persistentVolumeClaim: {claimName: camn-data}
