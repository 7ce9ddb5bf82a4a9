jobs:
  - name: weekly-report
    description: Mondays at noon, since Quartz counts Sunday as 1
    cron: "0 0 12 ? * 2"
    service: reports.weekly
    parameters:
      region: north
      copies: 2
  - name: close-month
    cron: "0 30 18 LW * ? *"
    service: ledger.close
