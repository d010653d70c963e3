apiVersion: v2
name: export
description: A backup of an Argo CD instance, made from the spec of an ArgoCDExport resource.
version: 1.0.0
