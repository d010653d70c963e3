apiVersion: v1
entries:
  other:
  - &entry {version: 1.2, urls: [a.tgz]}
  app:
  - *entry
