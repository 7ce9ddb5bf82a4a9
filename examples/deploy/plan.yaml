# Releases a version to staging, waits until it answers, asks a person, and releases it to production.
chains:
  - id: DEPLOY
    parameters:
      version: {type: string, pattern: '^\d+\.\d+\.\d+$', examples: [1.4.2]}
    processes:
      - id: STAGING
        run: ./release.sh staging @GV(version)
      - id: HEALTHY
        depends_process: STAGING
        run: test "$(cat live/staging)" = @GV(version)
        repeat: {every: 15s, deadline: 10m}
      - id: SIGN_OFF
        depends_process: HEALTHY
        exec: {id: approval, message: "Release @GV(version) to production?", deadline: 1d}
      - id: PRODUCTION
        depends_process: SIGN_OFF
        run: ./release.sh production @GV(version)
    notifications:
      on_approval: [{id: console}]
      on_end: [{id: console, message: "@GV(version) is live, approved by @RESULT(SIGN_OFF.approved_by)"}]
      on_fail: [{id: console, mode: error}]
