apiVersion: apps/v1
kind: Deployment
metadata:
  name: camn
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: camn}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: camn}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # the Service's name would make CAMN_* variables
      terminationGracePeriodSeconds: 160  # the drain, the upload's and the request's time-outs
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: camn}
      containers:
        - name: camn
          image: camn
          ports:
            - {name: http, containerPort: 8000}
          env:
            - {name: CAMN_REDIS_URL, value: "redis://camn-redis:6379/0"}
            - name: CAMN_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: camn, key: redis-password}
            # It serves on after SIGTERM until the Service has stopped sending to it.
            - {name: CAMN_DRAIN_S, value: "10"}
            - {name: CAMN_WORK_MEMORY_MB, value: "1900"}
            # One picture of this size fits that budget.
            - {name: CAMN_MAX_MEGAPIXELS, value: "51"}
            # Not optional: a pod with no keys would be open to the whole cluster.
            - name: CAMN_API_KEYS
              valueFrom:
                secretKeyRef: {name: camn, key: api-keys}
            # Without this key, every write is refused.
            - name: CAMN_ADMIN_KEYS
              valueFrom:
                secretKeyRef: {name: camn, key: admin-keys, optional: true}
          resources:
            requests: {cpu: "2", memory: 1536Mi}
            limits: {cpu: "2", memory: 3Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: cache, mountPath: /var/cache/camn}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: camn-data}
        - {name: tmp, emptyDir: {sizeLimit: 2Gi}}
        - {name: cache, emptyDir: {}}
