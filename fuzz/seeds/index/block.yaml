apiVersion: v1
entries:
  app:
  - version: 1.2.3
    name: app
    created: "2026-01-01T00:00:00Z"
    description: |
      Two
      lines
    digest: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
    urls:
    - app-1.2.3.tgz
  - {name: app, version: 1.3.0-rc.1, urls: [../app.tgz]}
  'other': []
