{{- /* The pods of Jobs have no such label, so the Service never leads to one. */}}
{{- define "database.serverLabels" -}}
{{ include "common.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- /* A script for psql that applies each file of migrations/ once, in the order of their names. */}}
{{- define "database.migrations" -}}
CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now());
LOCK TABLE migrations;
{{- range $path, $_ := .Files.Glob "migrations/*.sql" }}

\set name {{ base $path | trimSuffix ".sql" | replace "'" "''" | squote }}
SELECT NOT EXISTS (SELECT FROM migrations WHERE name = :'name') AS is_due \gset
\if :is_due
\echo Applying :name
INSERT INTO migrations VALUES (:'name');
{{ $.Files.Get $path | trim }}
;
\endif
{{- end }}
{{- end }}

{{- define "database.status" }}
{{- $job := lookup "batch/v1" "Job" .Release.Namespace (print .Release.Name "-migrate") }}
{{- if dig "status" "succeeded" 0 $job }}
migration: {{ dig "metadata" "annotations" "migration" "" $job | quote }}
{{- end }}
{{- end }}
