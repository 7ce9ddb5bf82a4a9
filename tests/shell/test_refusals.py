import pytest

from runner.sdk import Outside, join
from runner_executor_shell.rendering import render
from support import chain, process
from support.shells import ATTACKS, each_shell, filled, output_of

READERS = {
    "sh -c 'echo §'": "sh -c",
    'bash -o pipefail -ec "echo §"': "bash -c",
    "echo 'echo §' | sh": "| sh",
    "printf 'echo %s\\n' § | cat |\n /bin/bash -s": "| bash",
    "{ echo echo §; } | sh": "| sh",
    "sh <<'EOF'\necho §\nEOF": "| sh",
    "echo echo § > job.sh; sh job.sh": "sh",
    "eval echo §": "eval",
    'x=§; eval "echo $x"': "eval",
    "trap 'echo §' EXIT": "trap",
    "echo x | sed 's/x/§/'": "sed",
    "awk 'BEGIN { print \"§\" }'": "awk",
    "echo § | awk '{ system(\"echo \" $0) }'": "awk",
    "python3 -c 'print(\"§\")'": "python",
    "python3 - <<EOF\nprint('§')\nEOF": "python",
    "echo $((§ + 0))": "arithmetic",
    "x=§; echo $((x))": "arithmetic",
    "c=echo; $c §": "a variable",
    'f() { "$@"; }; f echo §': "a variable",
    "env A=1 nice -n 1 sh -c 'echo §'": "sh -c",
    "echo § | xargs -I{} sh -c 'echo {}'": "sh -c",
    "find . -maxdepth 0 -exec sh -c 'echo §' ';'": "sh -c",
    "sh -c 'eval \"echo $1\"' sh §": "eval",
    "echo `sh -c 'echo §'`": "sh -c",
}
OTHER_READERS = [
    "ssh -p 22 db ls §",
    "[[ § == a ]]",
    "bash -c '[[ $1 -gt 1 ]]' bash §",
    "let x=§",
    "(( x = § ))",
    "echo ${x:§} ${y[1]}",
    "echo ${y[§]}",
    "y[§]=1",
    "declare -i x=§",
    "echo a >&§",
    "x=§; [ $x = a ]",
    "su - app -c 'echo §'",
    "sudo -u app sh -c 'echo §'",
    "flock /tmp/lock -c 'echo §'",
    "watch echo §",
    "env -S 'echo §'",
    "docker exec -it db sh -c 'echo §'",
    "kubectl exec pod -- sh -c 'echo §'",
    "some-wrapper --flag bash -c 'echo §'",
    "uv run python -c 'print(§)'",
    "perl -pe 's/a/§/'",
    "perl -ne print §",
    "node -e 'console.log(\"§\")'",
    "psql db -c \"select '§'\"",
    "sqlite3 my.db \"select '§'\"",
    "jq '.[\"§\"]'",
    "echo 'echo §' | at now",
    "scp a db:/tmp/§",
    "parallel echo ::: §",
    "make load FILE=§",
    "just load §",
    "ansible-playbook site.yml -e file=§",
    "tar -I 'gzip §' -cf a.tgz a",
    "tar -xf a.tar --to-command='cat > §'",
    "split --filter='cat > §' big",
    "git rebase --exec 'echo §' main",
    "mongosh --eval 'print(\"§\")'",
]


def refusal(**parameters):
    with pytest.raises(ValueError, match="outside") as raised:
        render(parameters)
    return str(raised.value)


@pytest.mark.parametrize("template", [*READERS, *OTHER_READERS])
def test_a_reader_of_code_takes_only_plain_values(template):
    for value in [*filter(None, ATTACKS), "-rf", "a b", "a\n"]:
        message = refusal(command=filled(template, value))
        assert READERS.get(template, "") in message
        assert "To be safe" in message
    render({"command": filled(template, 42)})


@each_shell
@pytest.mark.parametrize("template", READERS)
def test_a_plain_value_gets_through_a_reader(sh, template, tmp_path):
    assert output_of(sh, tmp_path, filled(template, "42")) == "42\n"


def test_what_counts_as_plain():
    for value in ("reports/2024-01.csv", "me@example.org", "a:b+c", "año", "-1.5", ""):
        render({"command": filled("sh -c 'echo §'", value)})


@pytest.mark.parametrize(
    "template",
    [
        *["§", "'§' a", "./jobs/§.sh", "a; §", "a | §", "a && ! §", "A=1 >log §", "$(§)", "`§`"],
        *["if §; then :; fi", "for x do §; done", "case a in a) §;; esac", "f() { §; }", "(§)"],
        *["env §", "env -i -u A B=1 §", "sudo -u app §", "timeout -s KILL 5 §", "nohup nice §"],
        *["exec §", "command §", "time §", "xargs -n 1 §", "find . -exec § ';'", "flock f §"],
        *["docker run --rm -v a:b image §", "docker run --entrypoint § image", "uv run §"],
        *["sh -c §", "sh -c 'cd /; §'", "eval §", "trap § EXIT", "ssh db §", "echo § | sh"],
        *["sh §", ". §", "python3 §", "python3 -m §", "python3 -c §", "awk -f § a", "sed § a"],
        *["x=§; $x", 'x=§; y=$x; "$y"', "$(echo §)", "for x in a §; do $x; done", "${x:-§}"],
        *['set -- §; "$@"', 'f() { shift; "$1"; }; f a §', "echo § | while read x; do $x; done"],
        *["sh -c '\"$1\"' sh §", "echo § | xargs env", "$EMPTY §", "x=env; $x §", "x=; $x §"],
        *["[[ a = b || § = c ]]", "a &> log §", "cat § | sh", "echo § | python3", "bash <(echo §)"],
        *["PATH=§ ls", "export LD_PRELOAD=§", "env BASH_ENV=§ bash a", "RANDOM=§", "ssh § ls"],
        *[
            "export §=1",
            "env §=1 ls",
            "read §",
            "unset §",
            "printf -v § a",
            "[ -v § ]",
            "echo ${§}",
        ],
        *["git -c alias.x=§ x", "git -c core.pager=§ log", "git -c § log", "git § a", "make -f §"],
        *["tar -I § -cf a b", "split --filter=§ a", "sort --compress-program § a", "make SHELL=§"],
        *["git fetch --upload-pack=§ a", "sudo gtar --checkpoint-action=exec=§ -cf a b"],
        *["echo §; $_", "$RUNNER_VALUE_1; : §"],
        *["sh -c 'echo $§'", "x=§; echo ${!x}", "timeout -§ 5 ls", "ssh -o § db ls", "sh < §"],
    ],
)
def test_not_even_a_plain_value_chooses_a_command_a_variable_or_a_host(template):
    assert "would choose" in refusal(command=filled(template, "id"))


@pytest.mark.parametrize(
    ("template", "value", "reason"),
    [
        ("sed 's/a/§/g'", "id/ew/tmp", "cannot hold /"),
        ("sed -n '§p'", "eid", "must be a number"),
        ("sed s/a/b/ §", "-e1e id", "cannot start with a dash"),
        ("perl -e 'print §'", "qx/id/", "must be a number"),
        ("perl -e 'print @ARGV' §", "-esystem 1", "cannot start with a dash"),
        ("find § -name a", "-delete", "cannot start with a dash"),
        ("git fetch origin §", "--upload-pack=id", "cannot start with a dash"),
        ("tar czf a.tgz §", "--to-command=id", "cannot start with a dash"),
        ("echo § > f; n=$(cat f); echo $((n))", "a[$(id)]", "cannot hold $"),
        ("echo § > f; read n < f; echo $((n))", "a[`id`]", "cannot hold $"),
        ("echo $(( $(wc -l §) ))", "a b", "must be plain"),
        ("[ § § ]", "-v", "cannot start with a dash"),
        ("printf § a", "-va[$(id)]", "cannot start with a dash"),
        ("echo $((§))", "HOME", "must be a number"),
        ("awk -v x=§ '{ print x }'", "a\\n", "cannot hold \\"),
        ("rsync § backup/", "elsewhere:a", "cannot hold :"),
        ("echo §", "a\0b", '"stdin"'),
        ("echo §", "é" * 51201, '"stdin"'),
        ("echo '§", "a", "a closing ' is missing"),
        ("cat <<§\na", "a", "literal delimiter"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_values_that_are_harmful_only_at_their_place(template, value, reason):
    assert reason in refusal(command=filled(template, value))


@pytest.mark.parametrize(
    "template",
    [
        *["./job.sh §", "$HOME/bin/job §", '"$VENV/bin/python" job.py §', "bash job.sh §"],
        *["python3 -m job §", "python3 -c 'import sys' §", "node -e 'a()' -- §", "ruby job.rb §"],
        *["sudo -u app cp -- § /srv", "timeout 5 curl -d § localhost", "grep -e § sh python"],
        *["echo § >> log; python3 job.py", "echo § | awk '{ print $1 \"|\" $2 }'", "echo eval §"],
        *["sed -i 's/one/three/' §", "jq --arg v § '.a = $v' §", "awk -v x=§ '{ print x }' §"],
        *["find /data -name § -exec rm {} +", "ssh db uptime; echo §", "echo § | ssh db 'cat > a'"],
        *["docker run --rm -e A=§ image job §", "git commit -m §", "export A=§; ./job", "cd §"],
        *["mysql db < schema.sql; echo §", 'while read -r x; do echo "$x"; done < §'],
        *['mv § "done/$(basename §)"', '[ "$(wc -l < §)" -gt 1 ]', "test -f § && . ./env.sh"],
        *["bash -c '[[ $1 = a || -z $2 ]]; echo \"$3\"' _ a b §", "psql -v x=§ -f a.sql"],
        *["n=$(wc -l < §); echo $((n - 1))", "cp -- § done/$(( $(date +%s) / 60 )).csv"],
        *["sleep $((RANDOM % 5)); cp -- § done/", "i=0; i=$((i + ${#HOME})); echo §"],
        *["n=$(zcat -- § | wc -l); echo $((n / 2))", "git -C § -c user.name=§ commit -am §"],
        *["tar -czf § -C § -- §", "sort -t § -o § a", "F=§ make load", "git switch -c §"],
        *["printf 'Hello §\\n'", "command -v §", "rsync -a ./§ db:/srv/", "mail -s § ops <<< §"],
    ],
)
def test_ordinary_commands_take_any_value(template):
    render({"command": filled(template, 'O\'Brien; $(id) `id` "a b"\n')})


def test_arithmetic_on_a_files_content_takes_ordinary_names():
    command = "n=$(cat count); echo $((n + 1)) > count; cp -- § done/"
    render({"command": filled(command, "Informe año 2027 (final) [b].csv")})
    render({"command": filled("git log -§", 5)})


def test_a_secret_is_data_but_may_name_a_host():
    def secret(template, value="Zp;w8$(id) '"):
        before, after = template.split("§")
        return join([before, Outside(value, is_secret=True), after])

    invocation = render({"command": secret('PGPASSWORD=§ psql -c "vacuum $table"')})
    assert invocation.env == {"RUNNER_VALUE_1": "Zp;w8$(id) '"}
    assert "Zp" not in invocation.command + invocation.shown
    render({"command": secret("ssh § uptime", "ops@db.example.org")})
    for command in (secret("sh -c 'echo §'"), secret("§", "Zp"), secret("ssh § ls", "-oZp")):
        with pytest.raises(ValueError, match=r"^a secret") as raised:
            render({"command": command})
        assert "Zp" not in str(raised.value)


def test_argv_follows_the_same_rules_with_no_shell():
    def argv(*words, value="a; b"):
        return [filled(word, value) for word in words]

    assert render({"argv": argv("echo", "$x '§'"), "args": [1]}).command == [
        "echo",
        "$x 'a; b'",
        "1",
    ]
    assert render({"argv": argv("sh", "-c", 'echo "$1"', "sh", "§")}).command[-1] == "a; b"
    assert "sh -c" in refusal(argv=argv("sh", "-c", "echo §"))
    for words in (["§"], ["bin/§"], ["env", "§"], ["sudo", "timeout", "5", "§"], ["python", "§"]):
        assert "would choose" in refusal(argv=argv(*words, value="id"))
    assert "NUL" in refusal(argv=argv("echo", "§", value="\0"))


def test_values_in_env_and_stdin_are_followed_too():
    value, plain = filled("§", "a; b"), filled("§", "id")
    render({"command": 'n=$((n + 1)); echo "$A"', "env": {"A": value}, "stdin": value})
    render({"command": "ssh db 'cat > a'; python3 job.py", "stdin": value})
    assert "eval" in refusal(command='eval "echo $A"', env={"A": value})
    assert "the command" in refusal(command="$A", env={"A": plain})
    assert "the command" in refusal(command="sh", stdin=plain)
    assert "the script" in refusal(argv=["python3"], stdin=plain)
    assert "variable" in refusal(command="ls", env={plain: "1"})
    for name in ("PATH", "BASH_ENV", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES", "NODE_OPTIONS", "PS4"):
        assert name in refusal(command="ls", env={name: plain})
        render({"command": "ls", "env": {name: "the author's"}})


def test_a_command_without_outside_values_is_left_alone():
    assert render({"command": "eval $1 'unclosed", "args": [2]}).command == "eval $1 'unclosed 2"


def test_a_place_that_can_never_work_is_reported_at_load(sandbox):
    sandbox.write_served(
        chain("JOB", "./jobs/@GV(job).sh"),
        chain("HOST", process("P", "shell", {"command": "uptime", "host": "@GV(host)"})),
        chain("NESTED", 'sh -c "echo @SECRET(ODD)"'),
        chain("CHOSEN", "./jobs/@GV(job).sh", custom_values={"job": "backup"}),
        chain("FINE", 'sh -c "echo @GV(name)"', "make load FILE=@GV(name)"),
    )
    report = sandbox.run("validate", code=2, env={"ODD": "Zp;w8RkQ"}).stderr
    errors = [line for line in report.splitlines() if "chains[" in line and "warning" not in line]
    assert len(errors) == 3, report
    for line, words in zip(errors, ("the command", "SSH host", "a secret must be"), strict=True):
        assert words in line
    assert "w8RkQ" not in report
