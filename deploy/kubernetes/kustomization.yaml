# Copy this folder, put steward.toml into it, and name your image below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: steward
resources: [nodes.yaml, service.yaml]
# For agents that have workspaces:
# components: [sandbox]

images:
  - name: steward
    newName: registry.example.org/steward
    newTag: 0.1.0

configMapGenerator:
  - name: steward
    files: [steward.toml]
    literals: ["README.md=Definitions come from `steward publish`, so this folder has none."]
