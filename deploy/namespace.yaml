apiVersion: v1
kind: Namespace
metadata:
  name: slicekeeper-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
