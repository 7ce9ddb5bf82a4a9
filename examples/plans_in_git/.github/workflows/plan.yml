name: plan
on: pull_request
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      # Set the variable to the git address of runner, with `@` and the commit that your daemon runs.
      - run: pip install "git+$RUNNER_SOURCE"
        env:
          RUNNER_SOURCE: ${{ vars.RUNNER_SOURCE }}
      - run: ./check.sh "origin/$GITHUB_BASE_REF"
