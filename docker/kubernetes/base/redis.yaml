# A cache: one replica, and no disk. camn keeps answering while it is away.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: camn-redis
spec:
  replicas: 1
  strategy: {type: Recreate}  # two at once would each hold a part of the results
  selector:
    matchLabels: {app.kubernetes.io/name: camn-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: camn-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8-alpine
          args: [redis-server, --maxmemory, 1gb, --maxmemory-policy, allkeys-lru, --save, "",
                 --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH  # the probe's redis-cli reads it too
              valueFrom:
                secretKeyRef: {name: camn, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            requests: {cpu: 100m, memory: 1280Mi}
            limits: {memory: 1280Mi}
          readinessProbe:
            exec:
              command: [redis-cli, ping]
          livenessProbe:
            tcpSocket: {port: redis}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: camn-redis
spec:
  selector: {app.kubernetes.io/name: camn-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# It holds reduced copies of the photos. Not every cluster enforces this, hence the password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: camn-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: camn-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: camn}
      ports:
        - {port: redis}
