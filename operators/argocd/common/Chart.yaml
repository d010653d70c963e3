apiVersion: v2
name: common
description: What the charts of ArgoCD and ArgoCDExport share.
type: library
version: 1.0.0
