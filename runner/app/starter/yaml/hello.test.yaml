# yaml-language-server: $schema=./test.schema.json
- name: it greets whom it is told to
  chain: HELLO
  set: {name: there}
  expect:
    exec: {GREET: {command: "echo Hello, there"}}

- name: a failure is reported
  chain: HELLO
  mock: {GREET: {fail: no voice}}
  expect: {status: failed, notified: [on_fail]}
