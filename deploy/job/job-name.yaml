nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: Job
        path: metadata/name
