# yaml-language-server: $schema=./config.schema.json
defaults:
  chain:
    notifications:
      on_fail: [{id: console, mode: error}]
