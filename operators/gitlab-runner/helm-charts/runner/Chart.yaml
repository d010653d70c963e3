apiVersion: v2
name: runner
description: A GitLab Runner manager that runs each job in a pod.
version: 1.0.0
appVersion: 18.11.1
