apiVersion: kube-ensure.io/v1
kind: Bundle
name: platform
version: 1.0.0
namespace: team-a
