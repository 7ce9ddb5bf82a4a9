- name: it waits until the new version answers
  chain: DEPLOY
  set: {version: 1.4.2}
  mock: {HEALTHY: [{fail: starting}, {fail: starting}, {}]}
  expect: {attempts: {HEALTHY: 3}, notified: [on_end], not_notified: [on_fail]}

- name: a version that never answers fails the deploy
  chain: DEPLOY
  set: {version: 1.4.2, environment: production}
  mock: {HEALTHY: {fail: connection refused}}
  expect: {status: failed, notified: [on_fail]}

- name: an unknown environment is refused
  chain: DEPLOY
  set: {version: 1.4.2, environment: prod}
  expect: {status: refused, reason: environment, not_ran: [RELEASE]}
