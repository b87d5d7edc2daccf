apiVersion: v1
kind: Namespace
metadata:
  name: moorage-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
