# Loads a day once both of its files are there, however late and in whichever order they come.
chains:
  - id: LOAD_DAY
    triggers:
      - id: all_of
        files: ["inbox/orders-{date}.csv", "inbox/payments-{date}.csv"]
        date_format: YYYYMMDD
    alerts: {finish_by: "09:00"}
    processes:
      - id: LOAD
        run: ./load.sh @RUNDATE(YYYY-MM-DD) @GV(files.0) @GV(files.1)
      - id: ARCHIVE
        depends_process: LOAD
        run: |
          mkdir -p archive/@RUNDATE(YYYY-MM)
          mv @GV(files.0) @GV(files.1) archive/@RUNDATE(YYYY-MM)/
    notifications:
      on_fail: [{id: console, mode: error}]
      on_overdue: [{id: console, mode: error}]
