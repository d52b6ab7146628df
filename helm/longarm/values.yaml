# docs/kubernetes.md explains how these fit together. Unknown keys are refused.

# Required. Where clients reach Longarm, such as https://longarm.example.com. The Ingress or route takes its host.
publicUrl: ""

image:
  # Required. Your build of deploy/Containerfile.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  # sha256:..., in place of a tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

postgres:
  # Required. A Secret that holds the URL. It must exist before the release, since the migration runs first.
  existingSecret: ""
  urlKey: url
  # The key of the CA in that Secret, if any. Put sslrootcert=/etc/longarm/postgres-ca.crt in the URL.
  caKey: ""

redis:
  # Required. A Secret that holds the URL of Redis or Valkey.
  existingSecret: ""
  urlKey: url
  # The key of the CA in that Secret, unless a public CA signed the certificate.
  caKey: ""

secrets:
  # Makes the Secrets that are not named below. Pass it with --set at the first install, on a new database, and keep it
  # out of values files: over a database that is in use, a new master secret opens no server.
  generate: false
  # Your own Secret with the key master-secret, and used for nothing else. Only executors mount it.
  master: ""
  # Your own Secret with the key ticket-keys.
  tickets: ""
  # Your own Secret with the keys fingerprint-keys and operator-token.
  api: ""
  # Your own Secret with the keys tls.crt, tls.key and ca.crt, for the DNS name longarm-executor.
  tls: ""

# A private key that your own servers already trust; see docs/access.md. Only executors mount it.
providerKey:
  # A Secret that holds it, in OpenSSH or PEM form, and that replicas are not given.
  existingSecret: ""
  privateKeyKey: ssh-privatekey
  # The key of its passphrase in that Secret, if it has one.
  passphraseKey: ""

# Networks of the proxies whose X-Forwarded-For is believed. Required with an Ingress or a route.
trustedProxies: []
# Web origins, other than publicUrl, whose pages may call /mcp.
allowOrigins: []
# Drops records and audit events after this many whole months. 0 keeps all.
retentionMonths: 0
# Lets anyone with an e-mail address create an account. Needs mail.
openSignUp: false
# error, warn, info, debug or trace.
logLevel: info
# An OTLP collector for traces, such as http://collector.monitoring:4317.
otlpEndpoint: ""
# A catalog of programs, as JSON over HTTPS, in place of the bundled one.
catalogUrl: ""

branding:
  # The name on pages and in mail.
  productName: ""
  # A ConfigMap that holds a square logo, and its key, which ends in .svg or .png.
  logoConfigMap: ""
  logoKey: logo.svg
  # The networks that SSH connections come from, shown to customers for their firewalls.
  outboundAddresses: []

mail:
  # A Secret that holds smtps://user:password@host.
  existingSecret: ""
  urlKey: url
  # The sender.
  from: ""

# Single sign-on. Register publicUrl/sso/callback with the provider.
oidc:
  issuer: ""
  clientId: ""
  # A Secret that holds the client's secret, unless the client is public.
  existingSecret: ""
  clientSecretKey: client-secret
  # What the sign-in button calls the provider.
  name: ""

oauth:
  # The URLs of assistants' metadata documents, to allow beside those that Longarm knows.
  clientUrls: []
  # Hosts whose metadata documents are all allowed. If there are any, they replace the clients that Longarm knows.
  clientHosts: []
  # Private networks that those hosts may be in.
  allowNetworks: []

api:
  # Unused with autoscaling.
  replicas: 2
  # On CPU, so it needs the metrics API.
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, targetCPUUtilizationPercentage: 70}
  # How many pods a node's drain may take at once.
  maxUnavailable: 1
  # How long a new pod must be ready before a rollout stops an old one.
  minReadySeconds: 5
  # After SIGTERM a pod serves for the delay, and then waits up to drainSeconds for calls, which last up to 300 s.
  # The grace period is their sum and 45 s.
  drainDelaySeconds: 5
  drainSeconds: 310
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Any other setting of `longarm serve --help`, as a container's env. The test pod gets these three too.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # Over zones and nodes, where possible, if empty.
  topologySpreadConstraints: []
  # As in a pod. The migration and test pods get these too, apart from affinity.
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Keys that api has too mean the same.
executor:
  # Private networks that servers may be in. This opens them to every account, in the executors and their network policy.
  allowNetworks: []
  replicas: 2
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 10, targetCPUUtilizationPercentage: 70}
  maxUnavailable: 1
  # Replicas find a new executor through DNS, so keep this above the time that the cluster's DNS caches an answer.
  minReadySeconds: 35
  drainDelaySeconds: 5
  drainSeconds: 310
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Any other setting of `longarm-executor --help`.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  topologySpreadConstraints: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

migration:
  # Helm's own --timeout must allow this too.
  activeDeadlineSeconds: 600
  # The test pod gets these too.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}

test:
  # Turn this off if pods cannot reach publicUrl.
  checkPublicUrl: true

# The public listener's Service. The operator API has another, which is always internal.
service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  # A class with nginx in its name gets ingress-nginx's annotations for long calls. Any other needs your own.
  className: ""
  annotations: {}
  # For another class: your word that its controller waits 360 s, retries nothing and logs no URLs.
  suitsLongCalls: false
  # A Secret with publicUrl's certificate, unless the controller has it already.
  tlsSecret: ""

# A Gateway API route, in place of an Ingress.
httpRoute:
  enabled: false
  # The Gateway's HTTPS listener.
  parentRefs: []
  annotations: {}

# Lists that end in From or To hold NetworkPolicy peers; those that end in Egress hold whole rules.
networkPolicy:
  enabled: true
  # The networks of pods, Services and nodes, which executors never reach. Required with executor.allowNetworks;
  # otherwise needed only for those that are not private ranges, as with most IPv6.
  clusterNetworks: []
  # Who reaches the public listener. Anyone if empty.
  publicFrom: []
  # Who reaches the operator API. Nobody if empty; `kubectl port-forward` works regardless.
  operatorFrom: []
  # Who reaches both tiers' metrics. On replicas that is the operator API's port, which still needs its token.
  metricsFrom: []
  # The cluster's resolver, on port 53.
  dnsTo:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
      podSelector:
        matchLabels: {k8s-app: kube-dns}
  # Where replicas may connect, besides DNS and executors: Postgres, Redis, mail and so on. Anywhere if empty.
  apiEgress: []
  # Where executors may connect, besides DNS and servers: a collector of traces.
  executorEgress: []

monitoring:
  # These two need the Prometheus Operator. The labels are those that your Prometheus selects.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  rules:
    enabled: false
    labels: {}
    # Where your people read docs/alerts.md.
    runbookUrl: docs/alerts.md
    # Names of alerts to leave out.
    disabled: []
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Starts the names of all resources and generated Secrets. Made from the release's name if empty.
fullnameOverride: ""
clusterDomain: cluster.local
# "[::]" if pods' first address is IPv6.
listenAddress: 0.0.0.0
# Set runAsUser, runAsGroup and fsGroup to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
