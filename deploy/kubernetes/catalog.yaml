apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
spec:
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: catalog}
      containers:
        - name: toolcrib
          image: toolcrib
          command: [toolcrib-catalog]
          envFrom:
            - configMapRef: {name: toolcrib}
            - configMapRef: {name: catalog}
            - secretRef: {name: catalog-database}
          volumeMounts:
            - {name: keys, mountPath: /etc/toolcrib/keys}
      volumes:
        - name: tls
          secret: {secretName: catalog-tls}
        - name: keys
          secret: {secretName: sealing-keys}
---
apiVersion: v1
kind: Service
metadata:
  name: catalog
spec:
  # Headless, so that policy sees each replica and keeps a bot on one of them.
  clusterIP: None
  selector: {app: catalog}
  ports:
    - {name: grpc, port: 7401}
    - {name: oauth, port: 7403}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: catalog
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: catalog}
