# Totals each shop in a process of its own, eight at once, and then adds the totals up.
chains:
  - id: SALES
    processes:
      - id: SHOPS
        exec: {id: python, function: "sales:shops"}
      - id: TOTALS
        for_each: "@RESULT(SHOPS)"
        max_parallel: 8
        exec: {id: python, function: "sales:total", parameters: {shop: "@GV(item)"}}
        retries: 1
      - id: REPORT
        exec: {id: python, function: "sales:report", parameters: {totals: "@RESULT(TOTALS)"}}
    result: "@RESULT(REPORT)"
