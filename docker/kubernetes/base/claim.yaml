# Models and indexes: they outlast the pods, and every replica sees them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: camn-data
spec:
  # Add a storageClassName if the default class lacks this mode. It must support file locks.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
