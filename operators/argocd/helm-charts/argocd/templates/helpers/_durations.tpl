{{/* (list FIELD DURATION): its whole seconds. FIELD is for the message. */}}
{{- define "argocd.seconds" }}
  {{- if not (regexMatch `^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$` (last .)) }}
    {{- fail (print (first .) " must be a duration such as 90s, 10m or 24h") }}
  {{- end }}
  {{- toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" | mustDateModify (last .) | unixEpoch }}
{{- end }}

{{/* (list START END), in Unix time: "true" once two thirds of that life are over. */}}
{{- define "argocd.isDue" }}
  {{- if hasPassed (sub (last .) (div (sub (last .) (first .)) 3)) }}true{{ end }}
{{- end }}
