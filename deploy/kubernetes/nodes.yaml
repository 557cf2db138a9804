# A node's Matrix device and workspaces go with its host name and its disk, so both have to last.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: steward
spec:
  # Steward keeps five Matrix devices, so with Matrix there can be up to five.
  replicas: 3
  serviceName: steward
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: steward }
  template:
    metadata:
      labels: { app.kubernetes.io/name: steward }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Writes that have left get 25 seconds.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: steward }
      containers:
        - name: steward
          image: steward
          # DATABASE_URL, and all that steward.toml names as { env = "NAME" }.
          envFrom:
            - secretRef: { name: steward }
          env:
            - { name: STEWARD_LOG_FORMAT, value: json }
          ports:
            - { name: http, containerPort: 8420 }
          # A node listens once the migrations are done, which may take ten minutes.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          # Hooks go on arriving until the Service has heard that the pod is leaving.
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/steward, readOnly: true }
            - { name: data, mountPath: /var/lib/steward }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: steward
            items:
              - { key: steward.toml, path: steward.toml }
              - { key: README.md, path: agents/README.md }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: steward
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: steward }
