# One PostgreSQL for all replicas, with no standby or backup. To use your own, take this file out
# of kustomization.yaml and change JINYI_DATABASE_URL in jinyi.yaml.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: jinyi-postgres
spec:
  serviceName: jinyi-postgres
  selector:
    matchLabels: { app: jinyi-postgres }
  template:
    metadata:
      labels: { app: jinyi-postgres }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: postgres:17.6-bookworm
          ports:
            - { name: postgres, containerPort: 5432 }
          env:
            - { name: POSTGRES_USER, value: jinyi }
            # A subfolder, because initdb refuses a volume's root with its lost+found.
            - { name: PGDATA, value: /var/lib/postgresql/data/jinyi }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: jinyi, key: postgres-password }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 1Gi }
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --username=jinyi] }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: jinyi-postgres
spec:
  selector: { app: jinyi-postgres }
  ports:
    - { name: postgres, port: 5432, targetPort: postgres }
