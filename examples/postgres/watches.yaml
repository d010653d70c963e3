- group: postgres.examples.opwright.dev
  version: v1alpha1
  kind: Database
  chart: helm-charts/database
  reach: namespace
  statusTemplate: database.status
  renamed:
    size: storage.size
  objects:
    # The server reads its password when it starts, so a rotation must reach the Secret first.
    - match: {kind: StatefulSet}
      after: [{kind: Secret}]
    - match: {kind: Job}
      after: [{kind: StatefulSet}, {kind: ConfigMap}]
      run: onChange

- group: postgres.examples.opwright.dev
  version: v1alpha1
  kind: Backup
  chart: helm-charts/backup
  reach: namespace
  needs:
    - {kind: Database, nameFrom: database}
  objects:
    - match: {kind: Job}
      run: once

- group: postgres.examples.opwright.dev
  version: v1alpha1
  kind: Restore
  chart: helm-charts/restore
  reach: namespace
  needs:
    - {kind: Database, nameFrom: database}
    - {kind: Backup, nameFrom: backup}
  objects:
    - match: {kind: Job}
      run: once
