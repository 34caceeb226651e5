image:
  # No image is published: build the Dockerfile and push it to your own registry.
  repository: schema-gatekeeper
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# gatekeeper.yaml, as it is. It goes into a ConfigMap, so write each secret in it as
# ${VAR} or ${file:/path}. The chart sets http.listen. The running pods take up an edit of policy,
# tables, consumers, approvals or exports. Any other restarts them.
config:
  kafka:
    bootstrap.servers: kafka:9092
  registry:
    # A real one is required: the embedded registry is a file that one process owns.
    url: http://schema-registry:8081
  http:
    # At least one is required. Set this one to null to drop it.
    tokens:
      admin: {role: operator, token: "${GATEKEEPER_ADMIN_TOKEN}"}
  topics: []

# Files that the config names, such as contracts, by file name. They appear in /etc/gatekeeper.
files: {}

# Secrets that you have made. Each key becomes an environment variable, for ${VAR}.
existingSecrets: [gatekeeper]
# Secrets to mount, for certificates and ${file:...}. A key is at /etc/secrets/<secret>/<key>.
mountedSecrets: []
extraEnv: []
# Such as a projected service account token, for config.registry.token_file.
extraVolumes: []
extraVolumeMounts: []

port: 8080

# Reads every watched topic. Replicas share the partitions.
scanner:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Judges. Replicas share sources; those beyond config.worker.partitions stand by.
decider:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The API, the status page, the registry front and the webhook. Any replica answers for any table.
server:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Each entry of config.relays gets a Deployment. Here, by its name, is what differs from the defaults:
#   warehouse: {replicas: 4, fromGroup: connect-warehouse}
relays: {}
relayDefaults:
  # Replicas share the partitions.
  replicas: 2
  # Added to the command line.
  args: []
  # Where probes and metrics are served. On an IPv6 cluster, "[::]".
  host: 0.0.0.0
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccount:
  create: true
  name: ""
  # For a cloud identity, through which pods reach MSK and exports reach object storage.
  annotations: {}

# Seconds that a pod may take to read its state from Kafka before it is restarted.
startupSeconds: 300

# One for each role and each relay.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  port: 8080
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # Tokens travel in headers, so use TLS.
  tlsSecret: ""
  annotations: {}

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # A reader's token, as {name: SECRET, key: KEY}. Without one, metrics name no held table.
  token: {}
prometheusRule:
  enabled: false
  labels: {}

# One CronJob for each entry, which runs the export of that name in config.exports:
#   orders: {schedule: "0 * * * *", args: [--resume, --timeout, "1800"]}
exportJobs: {}
exportDefaults:
  args: [--resume]
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
