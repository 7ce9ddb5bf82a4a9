- name: ten dumps, three at once
  chain: BACKUP
  for: 2030-01-31T03:00
  mock: {DUMP: {each: [{takes: 10m}]}}
  expect:
    attempts: {DUMP: 10}
    exec: {DUMP: {command: ./dump.sh wiki backups/2030-01-31}}
    ran: [CLEAN_UP, UNLOCK]

- name: after a dump has failed for an hour, old backups are kept
  chain: BACKUP
  mock: {DUMP: {each: [{fail: disk full}, {}]}}
  expect: {status: failed, attempts: {DUMP: 12}, ran: [UNLOCK], not_ran: [CLEAN_UP]}

- name: a dump that hangs does not keep the lock
  chain: BACKUP
  mock: {DUMP: {takes: 1d}}
  expect: {status: failed, reason: timed out, ran: [UNLOCK]}

- name: someone else's lock is left alone
  chain: BACKUP
  mock: {LOCK: {fail: File exists}}
  expect: {status: failed, not_ran: [DUMP, UNLOCK]}
