id: EXPORT
triggers:
  - {id: schedule, schedule_interval: "0 3 * * *"}
processes:
  - id: SEND
    run: echo exporting @RUNDATE(YYYY-MM-DD, days, -1)
    retries: 2
    retry_delay: 10m
