apiVersion: v2
name: moorage
description: A multi-cluster Kubernetes scheduler that speaks Karmada's API
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
