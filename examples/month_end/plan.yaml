# Closes a month once its sales, its stock and the bank's statement are in. To try it, start runner
# with SMTP_URL and ANN_PASSWORD set, and then:
#   runner start SALES --for 2025-01-31 && runner start STOCK --for 2025-01-31
#   echo 500 > inbox/bank-20250131.csv
# Ann approves the report in the web UI, or you do with `runner approve RUN`.
chains:
  - id: SALES
    triggers: [{id: schedule, schedule_interval: "0 1 L * *"}]
    processes:
      - {id: LOAD, exec: {id: warehouse, command_file: sales.sql}}

  - id: STOCK
    triggers: [{id: schedule, schedule_interval: "0 2 L * *"}]
    processes:
      - {id: COUNT, run: echo counted}

  - id: MONTH_END
    parameters:
      region: {enum: [eu, us], default: eu}
    triggers:
      - id: all_of
        chains: [SALES, STOCK]
        files: ["inbox/bank-{date}.csv"]
        # On other days neither chain has a run to wait for, so a stray statement would be enough.
        when: {"@RUNDATE(D, days, 1)": {$eq: 1}}
    timeout: 3d
    alerts: {finish_by: "07:00"}
    notifications:
      on_approval: [{id: console}]
      on_at_risk: [{id: console}]
      on_overdue: [{id: console}]
    processes:
      - id: LOCK
        run: mkdir locks/month-end
        on_resume: rerun
      - id: SHOPS
        depends_process: LOCK
        exec: {id: warehouse, command: "SELECT name FROM shops WHERE region = @GVQ(region)"}
      - id: TOTALS
        for_each: "@RESULT(SHOPS)"
        max_parallel: 8
        call: SHOP_TOTAL
        with: {shop: "@GV(item.name)"}
      - id: REPORT
        exec:
          id: python
          function: "reports:write"
          parameters: {totals: "@RESULT(TOTALS)", month: "@RUNDATE(YYYY-MM)"}
      - id: SIGN_OFF
        exec: {id: approval, message: "Send @RESULT(REPORT.path)?", approvers: [finance], deadline: 2d}
      - id: SEND
        depends_process: SIGN_OFF
        exec:
          id: mail
          to: [board@example.org]
          subject: "Sales of @RUNDATE('MMMM YYYY')"
          message: The figures are attached.
          attachments: [{path: "reports/@RESULT(REPORT.path)"}]
    finally:
      - {id: UNLOCK, depends_process: LOCK, run: rmdir locks/month-end}

  - id: SHOP_TOTAL
    parameters:
      shop: {type: string}
    processes:
      - id: SUM
        exec:
          id: warehouse
          command: "SELECT shop, sum(amount) AS total FROM sales WHERE shop = @GVQ(shop)"
    result: "@RESULT(SUM.0)"
