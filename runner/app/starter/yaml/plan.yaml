# yaml-language-server: $schema=./plan.schema.json
chains:
  - id: HELLO
    description: Says hello every minute
    triggers:
      - {id: schedule, schedule_interval: "* * * * *"}
    parameters:
      name: {type: string, default: world}
    processes:
      - id: GREET
        run: echo Hello, @GV(name)
        notifications:
          on_end: [{id: console, message: "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
