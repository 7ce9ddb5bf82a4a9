- name: nobody is asked until staging answers
  chain: DEPLOY
  set: {version: 1.4.2}
  mock: {HEALTHY: [{fail: starting}, {fail: starting}, {}]}
  expect:
    attempts: {HEALTHY: 3}
    exec: {PRODUCTION: {command: ./release.sh production 1.4.2}}

- name: a version that never answers stays out of production
  chain: DEPLOY
  set: {version: 1.4.2}
  mock: {HEALTHY: {fail: connection refused}}
  expect: {status: failed, not_ran: [SIGN_OFF, PRODUCTION], notified: [on_fail]}

- name: a rejected version stays out of production
  chain: DEPLOY
  set: {version: 1.4.2}
  mock: {SIGN_OFF: {fail: rejected}}
  expect: {status: failed, not_ran: [PRODUCTION]}

- name: a branch is not a version
  chain: DEPLOY
  set: {version: main}
  expect: {status: refused, reason: version}
