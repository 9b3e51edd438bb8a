# A site with no internet, and a network range of its own.
apiVersion: kube-ensure.io/v1
kind: Overlay
images:
  vendor.example: mirror.edge.example/vendor
  docker.io: mirror.edge.example/hub
objects:
  - target: ConfigMap/agent
    set:
      data:
        network.json: { range: 10.50.0.0/16 }
  - target: ClusterRole
    set:
      metadata:
        annotations: { kube-ensure.io/tier: mandatory }
  - target: PriorityClass/agent-debug
    drop: true
