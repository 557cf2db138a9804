# A sandbox makes namespaces and mounts a /proc of its own, which the default profiles forbid. In return the pod gets a
# user namespace. It needs Kubernetes 1.33, and a namespace whose Pod Security level is `privileged`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: { name: steward }
      spec:
        template:
          spec:
            hostUsers: false
            securityContext:
              seccompProfile: { type: Unconfined }
              appArmorProfile: { type: Unconfined }
            containers:
              - name: steward
                securityContext: { procMount: Unmasked }
                resources:
                  limits: { memory: 8Gi }
