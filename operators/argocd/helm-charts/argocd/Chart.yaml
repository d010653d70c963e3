apiVersion: v2
name: argocd
description: An Argo CD instance, made from the spec of an ArgoCD resource.
version: 1.0.0
appVersion: v3.4.2
