# Dumps ten databases, three at once. The lock is released however the run ends.
chains:
  - id: BACKUP
    triggers:
      - {id: schedule, schedule_interval: "0 3 * * *"}
    timeout: 4h
    processes:
      - id: LOCK
        run: mkdir backup.lock
        on_resume: rerun
      - id: DUMP
        depends_process: LOCK
        for_each: [billing, blog, crm, forum, mail, orders, search, shop, stock, wiki]
        max_parallel: 3
        run: ./dump.sh @GV(item) backups/@RUNDATE(YYYY-MM-DD)
        retries: 2
        retry_delay: 30m
      - id: CLEAN_UP
        depends_process: DUMP
        run: find backups -name '*.gz' -mtime +14 -delete
    finally:
      - id: UNLOCK
        depends_process: LOCK  # a lock that someone else holds stays theirs
        run: rmdir backup.lock
    notifications:
      on_fail: [{id: console, mode: error}]
