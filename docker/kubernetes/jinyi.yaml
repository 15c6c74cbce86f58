apiVersion: apps/v1
kind: Deployment
metadata:
  name: jinyi
spec:
  # No `replicas`: each apply would undo the autoscaler's choice.
  selector:
    matchLabels: { app: jinyi }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: jinyi }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8000" }
    spec:
      # A Service named jinyi would otherwise set JINYI_PORT to "tcp://...".
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: jinyi }
      containers:
        - name: jinyi
          image: jinyi
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - { name: JINYI_DATABASE_URL, value: "postgresql://jinyi@jinyi-postgres/jinyi" }
            - { name: JINYI_DRAIN_SECONDS, value: "2" }
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: { name: jinyi, key: postgres-password }
            - name: JINYI_API_KEY
              valueFrom:
                secretKeyRef: { name: jinyi, key: api-key }
          # The service runs one batch at a time for each core of its limit.
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive until every proxy has heard that the pod is leaving.
            preStop:
              exec: { command: [sleep, "10"] }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: jinyi
spec:
  selector: { app: jinyi }
  ports:
    - { name: http, port: 8000, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: jinyi
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: jinyi }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jinyi
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: jinyi }
