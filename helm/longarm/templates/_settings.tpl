{{/*
What each component is given: `env`, without LONGARM_ and with empty values left out later, and `files`, which appear
in /etc/longarm. A file with a `setting` is also named in that variable.
*/}}

{{- define "longarm.files.postgres" }}
- {setting: DATABASE_URL_FILE, path: database-url, secret: {{ quote .existingSecret }}, key: {{ quote .urlKey }}}
{{- if .caKey }}
- {path: postgres-ca.crt, secret: {{ quote .existingSecret }}, key: {{ quote .caKey }}}
{{- end }}
{{- end }}

{{- define "longarm.settings.migrate" -}}
env: {}
files:
{{- include "longarm.files.postgres" .Values.postgres }}
{{- end }}

{{- define "longarm.settings.api" -}}
{{- $v := .Values -}}
env:
  LISTEN: "{{ $v.listenAddress }}:8080"
  OPS_LISTEN: "{{ $v.listenAddress }}:8081"
  PUBLIC_URL: {{ quote $v.publicUrl }}
  EXECUTORS: {{ include "longarm.name" . }}-executor.{{ .Release.Namespace }}.svc.{{ $v.clusterDomain }}:8090
  DRAIN_DELAY: {{ int $v.api.drainDelaySeconds }}s
  DRAIN: {{ int $v.api.drainSeconds }}s
  LOG_LEVEL: {{ $v.logLevel }}
  OTLP_ENDPOINT: {{ quote $v.otlpEndpoint }}
  TRUSTED_PROXY: {{ join "," $v.trustedProxies | quote }}
  ALLOW_ORIGIN: {{ join "," $v.allowOrigins | quote }}
  RETENTION_MONTHS: {{ int $v.retentionMonths }}
  OPEN_SIGN_UP: {{ $v.openSignUp }}
  CATALOG_URL: {{ quote $v.catalogUrl }}
  PRODUCT_NAME: {{ quote $v.branding.productName }}
  OUTBOUND_ADDRESS: {{ join "," $v.branding.outboundAddresses | quote }}
  MAIL_FROM: {{ quote $v.mail.from }}
  OIDC_ISSUER: {{ quote $v.oidc.issuer }}
  OIDC_CLIENT_ID: {{ quote $v.oidc.clientId }}
  OIDC_NAME: {{ quote $v.oidc.name }}
  OAUTH_CLIENT_URL: {{ join "," $v.oauth.clientUrls | quote }}
  OAUTH_CLIENT_HOST: {{ join "," $v.oauth.clientHosts | quote }}
  OAUTH_ALLOW_NETWORK: {{ join "," $v.oauth.allowNetworks | quote }}
files:
{{- include "longarm.files.postgres" $v.postgres }}
{{- $api := include "longarm.secretName" (list . "api") | quote }}
- {setting: FINGERPRINT_KEYS_FILE, path: fingerprint-keys, secret: {{ $api }}, key: fingerprint-keys}
- {setting: OPERATOR_TOKEN_FILE, path: operator-token, secret: {{ $api }}, key: operator-token}
- {setting: TICKET_KEYS_FILE, path: ticket-keys, secret: {{ include "longarm.secretName" (list . "tickets") | quote }}, key: ticket-keys}
- {setting: EXECUTOR_CA_FILE, path: executor-ca.crt, secret: {{ include "longarm.secretName" (list . "tls") | quote }}, key: ca.crt}
- {setting: REDIS_URL_FILE, path: redis-url, secret: {{ quote $v.redis.existingSecret }}, key: {{ quote $v.redis.urlKey }}}
{{- with $v.redis.caKey }}
- {setting: REDIS_CA_FILE, path: redis-ca.crt, secret: {{ quote $v.redis.existingSecret }}, key: {{ quote . }}}
{{- end }}
{{- with $v.mail.existingSecret }}
- {setting: SMTP_URL_FILE, path: smtp-url, secret: {{ quote . }}, key: {{ quote $v.mail.urlKey }}}
{{- end }}
{{- with $v.oidc.existingSecret }}
- {setting: OIDC_CLIENT_SECRET_FILE, path: oidc-client-secret, secret: {{ quote . }}, key: {{ quote $v.oidc.clientSecretKey }}}
{{- end }}
{{- with $v.branding.logoConfigMap }}
- {setting: LOGO_FILE, path: logo{{ ext $v.branding.logoKey }}, configMap: {{ quote . }}, key: {{ quote $v.branding.logoKey }}}
{{- end }}
{{- end }}

{{- define "longarm.settings.test" -}}
{{ include "longarm.settings.api" . }}
{{- end }}

{{- define "longarm.settings.executor" -}}
{{- $v := .Values -}}
env:
  LISTEN: "{{ $v.listenAddress }}:8090"
  OPS_LISTEN: "{{ $v.listenAddress }}:8091"
  DRAIN_DELAY: {{ int $v.executor.drainDelaySeconds }}s
  DRAIN: {{ int $v.executor.drainSeconds }}s
  LOG_LEVEL: {{ $v.logLevel }}
  OTLP_ENDPOINT: {{ quote $v.otlpEndpoint }}
  ALLOW_NETWORK: {{ join "," $v.executor.allowNetworks | quote }}
files:
{{- $tls := include "longarm.secretName" (list . "tls") | quote }}
- {setting: MASTER_SECRET_FILE, path: master-secret, secret: {{ include "longarm.secretName" (list . "master") | quote }}, key: master-secret}
- {setting: TICKET_KEYS_FILE, path: ticket-keys, secret: {{ include "longarm.secretName" (list . "tickets") | quote }}, key: ticket-keys}
- {setting: TLS_CERT_FILE, path: tls.crt, secret: {{ $tls }}, key: tls.crt}
- {setting: TLS_KEY_FILE, path: tls.key, secret: {{ $tls }}, key: tls.key}
{{- with $v.providerKey.existingSecret }}
- {setting: PROVIDER_KEY_FILE, path: provider-key, secret: {{ quote . }}, key: {{ quote $v.providerKey.privateKeyKey }}}
{{- if $v.providerKey.passphraseKey }}
- {setting: PROVIDER_KEY_PASSPHRASE_FILE, path: provider-key-passphrase, secret: {{ quote . }}, key: {{ quote $v.providerKey.passphraseKey }}}
{{- end }}
{{- end }}
{{- end }}
