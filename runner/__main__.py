from runner.cli.root import run

run()
