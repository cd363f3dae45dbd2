apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
spec:
  # Unlike minAvailable, this lets a drain evict the only replica.
  maxUnavailable: 1
  # No pod is ready while the database is down, which must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "holdfast.selector" . | nindent 6 }}
