apiVersion: kube-ensure.io/v1
kind: Bundle
name: platform
version: 3.0.0
# As in the earlier releases: the inventory refuses another.
namespace: team-a
