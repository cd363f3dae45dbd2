apiVersion: v2
name: holdfast
description: A lock service on PostgreSQL
version: 0.2.0
appVersion: 0.2.0
# The preStop hook's `sleep` action needs Kubernetes 1.30.
kubeVersion: ">=1.30.0-0"
