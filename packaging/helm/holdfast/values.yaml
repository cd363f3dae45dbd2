image:
  # Required. Build the Dockerfile and push it, for example to registry.example.org/holdfast.
  repository: ""
  # If this is empty, the chart's appVersion is used.
  tag: ""
  pullSecrets: []

# Required. The name of a Secret with the keys DATABASE_URL and HOLDFAST_ADMIN_TOKEN.
existingSecret: ""

# The name and key of a Secret with the CA certificate that signed the database's certificate.
databaseCa:
  secret: ""
  key: ca.crt

replicas: 2

# Any setting in docs/configuration.md that is not a secret.
env:
  # Use "[::]:8080" for IPv6.
  HOLDFAST_LISTEN: 0.0.0.0:8080

# How long a pod may take to start, which includes upgrading the database.
startupSeconds: 600

# There is no CPU limit, because throttling would delay refreshes.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi

podAnnotations: {}
nodeSelector: {}
tolerations: []
