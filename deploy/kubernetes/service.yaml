# Any node takes hooks. Have an ingress with TLS send /hooks here, and /api if other programs send commands.
apiVersion: v1
kind: Service
metadata:
  name: steward
spec:
  selector: { app.kubernetes.io/name: steward }
  ports:
    - { name: http, port: 8420, targetPort: http }
