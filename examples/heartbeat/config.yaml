general:
  servers:
    # Without `host`, a server that has a key listens on every interface.
    - {id: beats, host: 127.0.0.1, port: 8080, apikey: "@SECRET(BEAT_KEY)"}
notifiers:
  - {id: ops, type: console}
