apiVersion: v1
entries:
  other:
  - &entry {name: app, version: 1.2.0, urls: [a.tgz]}
  app:
  - *entry
