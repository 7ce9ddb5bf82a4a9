- name: it exports the day before
  chain: EXPORT
  for: 2030-03-01
  expect:
    exec: {SEND: {command: echo exporting 2030-02-28}}

- name: the third failure is reported
  chain: EXPORT
  mock: {SEND: {fail: connection refused}}
  expect: {status: failed, attempts: {SEND: 3}, notified: [on_fail]}
