{{{{- with dig {} {} dict .Values.secrets }}}}
{}stringData:
  {{{{- range $key, $value := . }}}}
  {{{{ toJson $key }}}}: {{{{ toString $value | toJson }}}}
  {{{{- end }}}}
{{{{- end }}}}
