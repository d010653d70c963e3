"""The chart that the scenarios install, whose values switch its faults on, and real charts from a folder."""

from __future__ import annotations

from pathlib import Path

import yaml

from local_cluster import SetupError

TEMPLATES = {
    "_pod.tpl": """{{- define "pod" }}
restartPolicy: Never
containers: [{name: main, image: example.com/task}]
{{- end }}
""",
    "settings.yaml": """apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
data:
  values: {{ toJson .Values | quote }}
  chart: {{ .Chart.Name }}@{{ .Chart.Version }}
  release: {{ printf "%s %d %t" .Release.Service .Release.Revision .Release.IsUpgrade }}
  {{- if .Values.refuse }}{{ fail "the chart refuses" }}{{ end }}
""",
    "server.yaml": """apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-server
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Values.selector | default "server" }}}
  template:
    metadata:
      labels: {app: {{ .Values.selector | default "server" }}}
      annotations:
        opwright.dev/simulate: {{ .Values.server | default "" | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      containers: [{name: main, image: example.com/server}]
""",
    "hook.yaml": """{{- with .Values.hook }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-hook
  annotations:
    helm.sh/hook: {{ .events }}
    {{- with .policy }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
spec:
  template:
    metadata:
      annotations: {opwright.dev/simulate: {{ .outcome | default "" | quote }}}
    spec: {{- include "pod" . | indent 6 }}
{{- end }}
""",
    "tests.yaml": """{{- range $name, $outcome := .Values.tests }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $.Release.Name }}-test-{{ $name }}
  annotations:
    helm.sh/hook: test
    opwright.dev/simulate: {{ $outcome | quote }}
spec: {{- include "pod" . | indent 2 }}
{{- end }}
""",
    "extra.yaml": """{{- range .Values.extra }}
---
{{ toYaml . }}
{{- end }}
""",
    "NOTES.txt": "Installed {{ .Release.Name }}.\n",
}


def app(version: str = "1.0.0", name: str = "app", more: dict[str, str] | None = None) -> dict[str, str]:
    metadata = f"apiVersion: v2\nname: {name}\nversion: '{version}'\nappVersion: '7'\n"
    templates = {f"templates/{path}": text for path, text in TEMPLATES.items()}
    return {"Chart.yaml": metadata, "values.yaml": "greeting: hello\nreplicas: 1\n"} | templates | (more or {})


def from_folder(folder: Path, name: str) -> dict[str, bytes]:
    """As in `chart-diff`, dependencies come by name from the same folder, at the version that it has."""
    root = folder / name
    if not (root / "Chart.yaml").is_file():
        raise SetupError(f"{folder} has no chart named {name}")
    paths = sorted(path for path in root.rglob("*") if path.is_file() and path.name != "Chart.lock")
    files = {str(path.relative_to(root)): path.read_bytes() for path in paths}
    metadata = yaml.safe_load(files["Chart.yaml"])
    for dependency in metadata.get("dependencies") or []:
        prefix = f"charts/{dependency['name']}/"
        if f"{prefix}Chart.yaml" not in files:
            files |= {prefix + path: data for path, data in from_folder(folder, dependency["name"]).items()}
        dependency["version"] = yaml.safe_load(files[f"{prefix}Chart.yaml"])["version"]
    return files | {"Chart.yaml": yaml.safe_dump(metadata).encode()}
