# Watches a job that runs somewhere else. The job's request is the whole run.
chains:
  - id: NAS_BACKUP
    triggers:
      - {id: server, server: {id: beats, path: /nas-backup}}
    alerts: {expect_every: 25h, repeat_after: 6h}
    notifications:
      on_overdue: [{id: ops}]
      on_recover: [{id: ops}]
