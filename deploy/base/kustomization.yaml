# What every way of running shares. After changing the kinds or namespaces in bundle/, write rbac.yaml anew:
#   kube-ensure rbac bundle --service-account kube-ensure/kube-ensure --any-name > rbac.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - service-account.yaml
# A ConfigMap has no folders, so list each file under the folder that gives it its tier. No Secret belongs here.
# The names get a hash of the files, so a new bundle rolls the pods and `kubectl rollout undo` brings the old one back.
# Set options.disableNameSuffixHash to have `run` pick a change up in place instead.
configMapGenerator:
  - name: bundle
    namespace: kube-ensure
    files:
      - bundle/bundle.yaml
      - bundle/priority-classes.yaml
  - name: mandatory
    namespace: kube-ensure
    literals: [folder=bundle/mandatory]
    files: []
  - name: suggested
    namespace: kube-ensure
    literals: [folder=bundle/suggested]
    files: []
