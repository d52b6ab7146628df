# A full installation on the test's networks: pods in 10.88.0.0/24, and a customer's server in 10.77.0.0/24.
publicUrl: https://longarm.example.com
image: {repository: registry.example.com/longarm}
postgres: {existingSecret: longarm-postgres, caKey: ca.crt}
redis: {existingSecret: longarm-redis, caKey: ca.crt}
providerKey: {existingSecret: longarm-provider-key, passphraseKey: passphrase}
trustedProxies: [10.88.0.1/32]
allowOrigins: [https://app.example.com]
retentionMonths: 12
openSignUp: true
branding: {productName: Acme $(Shell), logoConfigMap: longarm-logo, outboundAddresses: [198.51.100.0/28]}
mail: {existingSecret: longarm-mail, from: longarm@example.com}
oidc: {issuer: https://sso.example.com, clientId: longarm, existingSecret: longarm-oidc, name: Acme ID}
oauth:
  clientUrls: [https://tools.example.com/client.json]
  clientHosts: [assistant.example.com]
  allowNetworks: [10.66.0.0/24]
api:
  minReadySeconds: 0
  drainDelaySeconds: 2
  autoscaling: {enabled: true}
  extraEnv: [{name: SSL_CERT_FILE, value: /etc/company/ca.crt}]
  extraVolumes: [{name: company, configMap: {name: company-ca}}]
  extraVolumeMounts: [{name: company, mountPath: /etc/company}]
executor: {allowNetworks: [10.77.0.0/24], minReadySeconds: 3, drainDelaySeconds: 2}
ingress: {enabled: true, className: nginx, tlsSecret: longarm-public}
networkPolicy:
  clusterNetworks: [10.88.0.0/24, 10.96.0.0/24]
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
monitoring:
  serviceMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
