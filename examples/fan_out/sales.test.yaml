- name: the report gets each total, in the order of the shops
  chain: SALES
  mock:
    SHOPS: {result: [north, south]}
    TOTALS: {each: [{result: 200, takes: 5m}, {result: 100}]}
    REPORT: {result: 300}
  expect:
    exec: {TOTALS: {parameters: {shop: south}}, REPORT: {parameters: {totals: [200, 100]}}}
    result: 300

- name: a failed shop stops the report, but not the other shops
  chain: SALES
  mock:
    SHOPS: {result: [north, south, west]}
    TOTALS: {each: [{fail: no data}, {result: 1}]}
  expect: {status: failed, attempts: {TOTALS: 4}, not_ran: [REPORT]}
