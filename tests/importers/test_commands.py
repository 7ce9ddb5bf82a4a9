import json
import os


def chains_in(sandbox, name="plan.json"):
    return json.loads(sandbox.read(name))["chains"]


def install(sandbox, name, script):
    """Put a stand-in for a program on the PATH."""
    sandbox.write_file(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    sandbox.env["PATH"] = f"{sandbox.path / 'bin'}:{os.environ['PATH']}"


def test_commands_run_as_under_cron(sandbox):
    lines = [
        'GREETING = "  @ENV(HOME) $HOME "',
        r"""@daily printf '\%s|' "$GREETING" '@GV(a)' "@nope(b\\" > text.txt""",
        r"@daily cat > stdin.txt%one%it's 100\% @GV(x)",
        "@daily false && echo no > list.txt || echo yes | tr y Y > list.txt",
        "SHELL=/bin/bash",
        "GREETING=later",
        '@daily echo "${GREETING:1}" > bash.txt',
    ]
    sandbox.write_file("jobs", "\ufeff" + "\r\n".join(lines))
    sandbox.run("import", "jobs")
    home = sandbox.write_file("home/.keep", "").parent
    sandbox.force("printf,cat,false,echo", env={"HOME": str(home)})
    assert sandbox.read("home/text.txt") == "  @ENV(HOME) $HOME |@GV(a)|@nope(b\\|"
    assert sandbox.read("home/stdin.txt") == "one\nit's 100% @GV(x)\n"
    assert sandbox.read("home/list.txt") == "Yes\n"
    assert sandbox.read("home/bash.txt") == "ater\n"


def test_a_cron_job_starts_while_its_last_run_goes_on(sandbox):
    waits_for_another = "echo x >> out.txt; until [ $(wc -l < out.txt) -gt 1 ]; do sleep 0.05; done"
    sandbox.run("import", "-", stdin=f"HOME={sandbox.path}\n* * * * * {waits_for_another}\n")
    sandbox.write_file("plan.json", sandbox.read("plan.json").replace("* * * * *", "* * * * * *"))
    sandbox.start()
    assert [run["status"] for run in sandbox.wait_for_runs(2)][:2] == ["success", "success"]


def test_another_users_job_goes_through_sudo(sandbox):
    install(sandbox, "sudo", 'echo "$1 $2 $3 $4 $5" > out.txt; shift 6; exec "$@"')
    sandbox.write_file("cron.d/app", "A=1\n@daily deploy echo $A > mine.txt\n")
    assert "as deploy through `sudo -n`" in sandbox.run("import", "cron.d/app").stdout
    sandbox.force("echo", env={"HOME": str(sandbox.path / "cron.d")})
    assert sandbox.lines() == ["-n -H -u deploy --preserve-env=A"]
    assert sandbox.lines("cron.d/mine.txt") == ["1"]


def test_tilloo_arguments_meet_no_shell(sandbox):
    arguments = ["-c", 'printf "%s|" "$@" > out.txt', "-", "a b", "$(id)", "", "@ENV(HOME)", 7]
    sandbox.run(
        "import", "-", stdin=json.dumps([{"name": "MAIN", "path": "sh", "args": arguments}])
    )
    sandbox.force()
    assert sandbox.read() == "a b|$(id)||@ENV(HOME)|7|"


def test_a_mercury_service_gets_its_parameters(sandbox):
    job = "{name: MAIN, cron: '0 0 0 * * ?', service: hello.world, parameters: {a: 1, b: '@GV(c)'}}"
    sandbox.run("import", "-", stdin=f"jobs: [{job}]")
    sandbox.write_file("hello.py", "def world(**k):\n    print(k, file=open('out.txt', 'w'))\n")
    sandbox.force()
    assert sandbox.lines() == ["{'a': '1', 'b': '@GV(c)'}"]


def test_what_cannot_be_carried_over_is_listed(sandbox):
    lines = ["MAILTO=me", "61 * * * * a", "@hourly b", "nonsense", "CRON_TZ=Mars", "@daily c"]
    report = sandbox.run("import", "-", "jobs", stdin="\n".join(lines)).stdout
    assert "Imported 1 of 4 jobs" in report
    notes = sandbox.lines("jobs/import-notes.txt")
    assert all(note in report for note in notes)
    assert [note.split(":")[0] for note in notes] == [f"line {n}" for n in (1, 2, 4, 5, 6)]
    assert "'61' is not a valid minute" in notes[1]
    assert [chain["id"] for chain in chains_in(sandbox, "jobs/plan.json")] == ["b"]


def test_hundreds_of_bad_jobs_hide_no_good_one(sandbox):
    source = "".join(f"{minute} * * * * true\n" for minute in range(500))
    assert "Imported 60 of 500 jobs" in sandbox.run("import", "-", stdin=source).stdout


def test_nothing_is_overwritten_or_left_half_written(sandbox):
    sandbox.write_file("plan.json", "mine")
    assert "plan.json exists" in sandbox.run("import", "-", stdin="@daily true", code=2).stderr
    assert sandbox.read("plan.json") == "mine"
    assert [path.name for path in sandbox.path.iterdir()] == ["plan.json"]

    sandbox.run("import", "-", "--config", "c.json", "--plan", "p.json", stdin="@daily true")
    assert len(chains_in(sandbox, "p.json")) == 1
    assert (sandbox.path / "p.json").stat().st_mode & 0o077 == 0


def test_a_source_without_a_sound_job_writes_nothing(sandbox):
    sandbox.write_file("latin", b"@daily true\n@daily echo \xe9\n")
    sandbox.write_file("never", "0 0 30 2 * true\n")
    for name, cause in {"latin": "line 2 is not UTF-8", "never": "never", "gone": "read"}.items():
        assert cause in sandbox.run("import", name, "jobs", code=2).stderr
    assert not (sandbox.path / "jobs").exists()


def test_migrate_cron_reads_the_users_own_crontab(sandbox):
    install(sandbox, "crontab", '[ "$*" = -l ] && echo "5 4 * * * backup"')
    sandbox.run("migrate-cron", "own")
    (chain,) = chains_in(sandbox, "own/plan.json")
    assert chain["triggers"][0]["schedule_interval"] == "5 4 * * *"

    install(sandbox, "crontab", "echo no crontab for you >&2; exit 1")
    assert "no crontab for you" in sandbox.run("mc", "none", code=2).stderr
    sandbox.write_file("saved", "@weekly backup\n")
    sandbox.run("mc", "from-file", "saved")
    assert len(chains_in(sandbox, "from-file/plan.json")) == 1


def test_a_crontab_as_people_write_it(sandbox):
    lines = [
        "# d\xeda",
        "APP=/srv",
        "15 2 * sept tues,thurs env A=1 $APP/tidy",
        "*/20 * * * * * * -n poll",
    ]
    sandbox.write_file("app/etc/crontab", "\n".join(lines).encode("latin-1"))
    assert "Imported 2 jobs" in sandbox.run("import", "app/etc/crontab").stdout
    rows = sandbox.json("forecast", "--from", "2030-01-01T00:00:01", "--limit", "1")
    assert [(row["chain"], row["at"][:19]) for row in rows] == [
        ("poll", "2030-01-01T00:00:20"),
        ("tidy", "2030-09-03T02:15:00"),
    ]
    prefixed = sandbox.read("plan.json").replace("15 2 ", "CRON_TZ=Europe/Oslo 15 2 ")
    sandbox.write_file("plan.json", prefixed)
    assert "T02:15:00+02:00" in sandbox.run("validate").stdout
