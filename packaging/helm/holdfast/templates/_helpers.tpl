{{- define "holdfast.selector" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "holdfast.metadata" -}}
name: {{ contains "holdfast" .Release.Name | ternary .Release.Name (print .Release.Name "-holdfast") }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "holdfast.selector" . | nindent 2 }}
{{- end }}

{{/* values.schema.json could reject these values too, but not with a helpful message. */}}
{{- define "holdfast.validate" -}}
{{- if not .Values.image.repository }}
  {{- fail "set image.repository to the repository that you pushed holdfast's image to" }}
{{- end }}
{{- if regexMatch "[:@][^/]*$" .Values.image.repository }}
  {{- fail "image.repository ends in a tag or digest; move that to image.tag" }}
{{- end }}
{{- if not (regexMatch "^[a-z0-9][a-z0-9.-]*$" .Values.existingSecret) }}
  {{- fail "set existingSecret to the name of a Secret with DATABASE_URL and HOLDFAST_ADMIN_TOKEN" }}
{{- end }}
{{- range $name, $_ := .Values.env }}
  {{- if has $name (list "DATABASE_URL" "HOLDFAST_ADMIN_TOKEN") }}
    {{- fail (printf "env.%s is a secret; put it in existingSecret" $name) }}
  {{- else if has $name (list "PGPASSWORD" "PGSSLMODE" "PGSSLROOTCERT") }}
    {{- fail (printf "env.%s belongs in the DATABASE_URL of existingSecret" $name) }}
  {{- end }}
{{- end }}
{{- end }}
