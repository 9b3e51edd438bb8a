apiVersion: kube-ensure.io/v1
kind: Bundle
name: storage-capacity
namespace: local-storage
defaultTier: mandatory
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: folders.example.com
spec:
  attachRequired: false
  # Makes the scheduler look at CSIStorageCapacity objects.
  storageCapacity: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fast
provisioner: folders.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: bulk
provisioner: folders.example.com
volumeBindingMode: WaitForFirstConsumer
