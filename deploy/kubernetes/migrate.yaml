# Replicas also migrate as they start. An upgrade applies this alone, while they are stopped.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels: {app: migrate}
spec:
  # A Job cannot be changed, so it makes way for the next release's.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels: {app: migrate}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: catalog
          image: toolcrib
          command: [toolcrib-catalog, migrate]
          envFrom:
            - secretRef: {name: catalog-database}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: policy
          image: toolcrib
          command: [toolcrib-policy, migrate]
          envFrom:
            - secretRef: {name: policy-database}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
