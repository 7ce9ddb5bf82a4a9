"""`runner render`."""

PLAN = """
chains:
  - id: DEPLOY
    parameters:
      env: {enum: [staging, production]}
      pin: {secret: true, default: pin-1234}
    custom_values:
      image: "app:@GV(TAG_NAME)"
    processes:
      - id: PUSH
        for_each: [north, south]
        exec: {id: remote, command: "push @GV(image) @GV(item) @GV(env) @SECRET(KEY) @GV(pin)"}
      - id: TELL
        call: TELL
        with: {day: "@RUNDATE(YYYYMMDD)", what: "@UPPER(@RESULT(VERSION))"}
      - id: VERSION
        run: |
          git fetch
          git describe
        output_share: [{key: TAG, name: NAME, value: v1}]
    finally:
      - {id: TIDY, run: "rm -rf tmp/@ENV(FOLDER)"}
  - id: TELL
    parameters: {day: {}, what: {}}
    processes: [{id: P, run: "true"}]
"""
CONFIG = """
executors: [{id: remote, type: shell, cwd: "@ENV(WHERE)", env: {PW: "@SECRET(UNSET)"}}]
"""
EXPECTED = """\
PUSH (remote)
  for_each: ["north","south"]
  cwd: /srv
  env: {"PW":"***"}
  command: push @GV(image) north staging *** ***

VERSION (shell)
  command:
    git fetch
    git describe
  errexit: true

TELL (call TELL; after VERSION)
  day: 20300131
  what: @UPPER(@RESULT(VERSION))

TIDY (shell; finally)
  command: rm -rf tmp/x
  errexit: true
"""


def test_it_shows_each_process_as_it_would_run(sandbox):
    sandbox.write_file("plan.yaml", PLAN)
    sandbox.write_file("config.yaml", CONFIG)
    sandbox.env |= {"KEY": "k3y", "WHERE": "/srv"}
    staging = "render", "DEPLOY", "--set", "env=staging", "--for", "2030-01-31"
    assert sandbox.run(*staging, env={"FOLDER": "x"}).stdout == EXPECTED

    *sound, tidy = sandbox.json(*staging, code=1)
    assert [one["error"] for one in sound] == [None] * 3
    assert "FOLDER is not set" in tidy["error"]
    assert "parameter env" in sandbox.run("render", "DEPLOY", "--set", "env=qa", code=2).stderr
    assert "did you mean 'DEPLOY'" in sandbox.run("render", "DEPLOI", code=2).stderr
    assert not (sandbox.path / ".runner").exists()
