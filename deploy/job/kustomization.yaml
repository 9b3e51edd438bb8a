apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - job.yaml
# A Job's template cannot change, so each release needs a Job with another name. kustomize hashes only ConfigMaps and
# Secrets: this one gets all that can change, lends the Job its name, and is not applied.
configMapGenerator:
  - name: kube-ensure
    namespace: kube-ensure
    options:
      annotations:
        config.kubernetes.io/local-config: 'true'
configurations:
  - job-name.yaml
replacements:
  - source: { kind: ConfigMap, name: bundle, fieldPath: data }
    targets:
      - select: { kind: ConfigMap, name: kube-ensure }
        fieldPaths: [data.bundle]
        options: { create: true }
  - source: { kind: ConfigMap, name: mandatory, fieldPath: data }
    targets:
      - select: { kind: ConfigMap, name: kube-ensure }
        fieldPaths: [data.mandatory]
        options: { create: true }
  - source: { kind: ConfigMap, name: suggested, fieldPath: data }
    targets:
      - select: { kind: ConfigMap, name: kube-ensure }
        fieldPaths: [data.suggested]
        options: { create: true }
  - source: { kind: Job, name: kube-ensure, fieldPath: spec }
    targets:
      - select: { kind: ConfigMap, name: kube-ensure }
        fieldPaths: [data.job]
        options: { create: true }
