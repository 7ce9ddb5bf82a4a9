# runner start DEPLOY --set version=1.4.2 --set environment=production
chains:
  - id: DEPLOY
    parameters:
      environment: {enum: [staging, production], default: staging}
      version: {type: string, pattern: '^\d+\.\d+\.\d+$'}
    max_concurrent_runs: 2
    pools: ["deploy-@GV(environment)"]  # one deploy at a time to each environment
    processes:
      - id: RELEASE
        run: |
          mkdir -p live
          echo @GV(version) > live/@GV(environment)
      - id: HEALTHY
        depends_process: RELEASE
        run: test "$(cat live/@GV(environment))" = @GV(version)
        repeat: {every: 15s, deadline: 10m}
    notifications:
      on_end: [{id: console, message: "@GV(version) is live on @GV(environment)"}]
      on_fail: [{id: console, mode: error}]
