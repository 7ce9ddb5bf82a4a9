general:
  timezone: Europe/Madrid
notifiers:
  - {id: ops, type: slack, webhook_url: "@SECRET(SLACK_WEBHOOK)"}
defaults:
  chain:
    notifications:
      on_fail: [{id: ops}]
