"""A command cannot tell a shell that was started beforehand from `sh -c`."""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess

import pytest

from runner.keeper.frames import Kind
from runner.sdk.command import Command, Limits
from support import is_alive, wait_for
from support.keepers import BareKeeper, Outcome

SCRIPTS = [
    # What it is, and what it has
    'echo "$0|$#|$*|$-|$?|$!|$_|$LINENO|$OPTIND|$IFS|$PS1|$PS4|$OLDPWD|$PWD"',
    "env | sort",
    "export -p; set; set -o; trap; alias; hash; umask; ulimit -a; jobs",
    "pwd; pwd -P; cd -; cd ..; pwd",
    "ls /proc/$$/fd; ls /proc/self/fd; readlink /proc/$$/fd/0",
    "[ -p /dev/stdout -a -p /dev/stderr ]",
    "grep ^flags /proc/$$/fdinfo/[012] -h",
    "grep -h '^Sig[IC]' /proc/$$/status /proc/self/status > ids; cut -c 1-7,18- ids",
    "grep ^SigBlk /proc/self/status",
    "sh -c 'kill -INT $PPID; sleep 0.02; echo waited for'; echo on",
    "read _ _ _ _ group _ < /proc/$$/stat; echo $((group == $$))",
    "cut -d' ' -f4,5 /proc/self/stat > ids; read parent group < ids; echo $((parent == group))",
    "setsid sh -c 'exit 7'",
    "cat; read line; echo $? $line",
    "echo to > /dev/stderr; echo; printf '\\n\\0\\377'",
    # Its ends
    *(
        "",
        " ",
        "\n",
        "# nothing",
        "exit",
        "false; exit",
        "exit 300",
        "false; return",
        "return 4; ls",
    ),
    *("! true", "set -e; ! true", "set -e; false && true", "set -e\nfalse\necho on", "break; ls"),
    *("kill $$", "kill -9 0", "kill -INT $$", "kill -PIPE $$; echo on", "sh -c 'kill -9 $$'"),
    *("sh -c 'kill $PPID'; echo on", "exec sh -c 'kill -9 $$'", "exec nowhere", "yes | head -1"),
    "trap 'echo $? >&2; cat; ls /proc/$$/fd' EXIT; false",
    "trap 'exit 5' EXIT",
    "trap 'echo caught; exit' USR1; kill -USR1 $$",
    "(sleep 0.03; echo late) & echo early",
    "sleep 0.03; echo slow; exit 3",
    *("set -x; echo a", "set -v\necho a\necho b", "set -n\necho a", "set -ex\nfalse", "set -m; ls"),
    "echo 'echo data ran' > data; exec < data",
    "echo 'echo data ran' > data\nexec < data\nread first\necho $first",
    "ulimit -n 8; echo a",
    *("exec >&- 2>&-; false", "exec 3>&1 4>&2 9>f; echo a >&3"),
    # Its mistakes
    *("nowhere", "\n\nnowhere", "./nowhere", "/", "cd nowhere", "echo > no/where", "echo $((1/0))"),
    *("f() {\nnowhere\n}\nf", "set -u; echo $nothing", "echo ${x?why}", ". ./nowhere", "shift"),
    *(
        "echo a; (",
        "echo a\n)",
        "echo a\n}\necho b\n{ echo c",
        "echo a\nfi",
        "echo 'a",
        'ls\necho "',
    ),
    *(
        "echo a &&",
        "echo a |",
        "echo a\\",
        "echo a; \\",
        "echo `a",
        "echo $(a",
        "f()",
        "!",
        "-x",
        "+x",
    ),
    *("echo a;; b) echo b", "echo a\nesac\ncase a in a) ls", "echo a\nes\\\nac\ncase a in a) ls"),
    *("cat <<E\na", "cat <<E\na\nE", "cat <<E\n$0\nE\n", "cat <<''\na\n", "cat <<E", "echo a \\\n"),
    *("echo a >&$HOME", "echo a >&2x\necho b"),
    # What changes how later lines are read
    *("alias a='echo b'\na", "alias a='echo b'; a", "echo 'alias a=pwd' > f\n. ./f\na"),
    "case a in a) echo b ;; esac",
    "echo " + "a" * 5000,
]
WORDS = [
    *(
        "a",
        "'b c'",
        '"$V"',
        "$V",
        "$?",
        "$0",
        "$-",
        "$#",
        "*",
        "~",
        "$(echo d)",
        "`nowhere`",
        "\\;",
    ),
    *("${U-e}", "${U?}", "$((2+3))", "$PWD", "$OLDPWD", "é", "> f", ">> f", "2>&1", ">&2", "< f"),
]
PROGRAMS = ["echo", "echo", "printf %s.", "true", "false", "nowhere", "/bin/echo", "V=1", ":", "cd"]
STATEMENTS = [
    *("set -e", "set -u", "set -x", "set -- a b", "shift", "exit", "exit 3", "return", "read V"),
    *("exec < f", "exec 2>&1", "trap 'echo >&2 $?' EXIT", "cat <<E\n$V\nE\n:", "printenv V", "cat"),
]
SHAPES = [
    *(
        "%s; %s",
        "%s\n%s",
        "%s\n\n%s",
        "%s && %s",
        "%s || %s",
        "! %s; %s",
        "(%s); %s",
        "{ %s\n}; %s",
    ),
    *("if %s; then %s; fi", "for i in 1 2; do %s; done\n%s", "f() { %s; }\nf; %s", "%s # no\n%s"),
]
DAMAGE = [*"'\"`(){}\\;#\n", ";;", " fi ", "\nesac\n", "<<E", "$(", "${"]


def random_script(chance, depth=3):
    if depth and chance.random() < 0.7:
        parts = random_script(chance, depth - 1), random_script(chance, depth - 1)
        return chance.choice(SHAPES) % parts
    if chance.random() < 0.3:
        return chance.choice(STATEMENTS)
    return " ".join([chance.choice(PROGRAMS), *chance.choices(WORDS, k=chance.randrange(4))])


def random_value(chance):
    pieces = [*(bytes([n]) for n in range(1, 256) if n != 10), *[b"'", b"\\", b"$(ls)", b" "] * 30]
    return os.fsdecode(b"".join(chance.choices(pieces, k=chance.randrange(12))))


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def keeper(request, tmp_path, work):
    shell = "/bin/sh"
    if name := getattr(request, "param", None):
        os.symlink(shutil.which(name), shell := str(tmp_path / "sh"))
    environment = {"PATH": os.environ["PATH"], "HOME": str(work), "OLDPWD": "/usr", "A-B": "c"}
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, environment, shell)) as made:
        yield made


each_shell = pytest.mark.parametrize("keeper", ["dash", "bash"], indirect=True)


def sh(keeper, script, **keys):
    return Command([keeper.shell, "-c", script], **keys)


def compare(keeper, work, script, **keys):
    """Run a script in the keeper, with spares at hand if its shell has any, and with `sh -c`."""

    def files():
        found = {one.name: one.read_bytes() for one in work.iterdir() if one.is_file()}
        for name in found:
            (work / name).unlink()
        return {name: content for name, content in found.items() if name not in ("pid", "ids")}

    spares = keeper.spares() if os.path.realpath(keeper.shell).endswith("dash") else []
    got = keeper.run(sh(keeper, script, **keys))
    was_warm = (work / "pid").exists() and int((work / "pid").read_text()) in (
        s.pid for s in spares
    )
    written = files()
    with open(os.devnull) as nothing:
        real = subprocess.run(
            [keeper.shell, "-c", script],
            env=keeper.environment | keeper.request.fields["env"],
            cwd=work / keys.get("cwd", ""),
            stdin=nothing,
            capture_output=True,
            process_group=0,
        )
    output = re.sub(rb"(?<=PPID=)('?)\d+", rb"\g<1>%d" % keeper.process.pid, real.stdout)
    expected = Outcome(real.returncode, output, real.stderr)
    assert (got, written) == (expected, files()), script
    return was_warm


@each_shell
def test_written_scripts_do_the_same(keeper, work):
    is_bash = os.path.realpath(keeper.shell).endswith("bash")
    assert compare(keeper, work, "echo $$ > pid") != is_bash
    for script in SCRIPTS:
        if not (
            is_bash and re.search("kill -|setsid|status", script)
        ):  # there it varies from run to run
            compare(keeper, work, script)


@each_shell
def test_random_scripts_do_the_same(keeper, work):
    is_bash = os.path.realpath(keeper.shell).endswith("bash")
    chance, warm = random.Random(19), 0
    count = int(os.environ.get("SHELL_EXAMPLES", 40 if is_bash else 200))
    for _ in range(count):
        script = random_script(chance)
        if chance.random() < 0.3:
            at = chance.randrange(len(script) + 1)
            script = script[:at] + chance.choice(DAMAGE) + script[at:]
        script = script.replace("$$", "$").replace("&;", ";").replace("&\n", "\n")
        warm += compare(keeper, work, f"echo $$ > pid; {script}", env={"V": random_value(chance)})
    assert warm == 0 if is_bash else warm > count / 2


def test_variables_and_folders_are_the_same(keeper, work):
    (work / "it's/here").mkdir(parents=True)
    (work / "link").symlink_to("it's/here")
    show = f"echo $$ > {work}/pid; env | sort; echo $IFS $OPTIND; pwd; pwd -P; cd -; nowhere"
    every_byte = os.fsdecode(bytes(n for n in range(1, 256) if n != 10))
    for environment in (keeper.environment, {"PATH": os.environ["PATH"], "PWD": "/"}):
        keeper.inherit(environment)
        keeper.run(sh(keeper, "true"))
        for env in ({"V": every_byte, "EMPTY": ""}, {"PATH": "/usr/bin:/bin"}, {"CDPATH": "/"}):
            assert compare(keeper, work, show, env=env)
        for cwd in ("/", str(work / "it's/here"), str(work / "link")):
            assert compare(keeper, work, show, cwd=cwd)
        for cwd in ("link", str(work / "link/..")):
            compare(keeper, work, show, cwd=cwd)
        for name in ("IFS", "OPTIND", "PWD", "OLDPWD", "PPID", "LD_PRELOAD", "a.b", "a;ls", "_"):
            compare(keeper, work, show, env={name: "7"})
        compare(keeper, work, show, env={"V": "two\nlines"})


def test_keys_that_a_spare_cannot_take_up_still_apply(keeper):
    keeper.spares()
    assert keeper.run(sh(keeper, "cat", stdin=b"fed")).stdout == b"fed"
    assert keeper.run(sh(keeper, "nice", limits=Limits(nice=19))).stdout == b"19\n"
    assert keeper.run(sh(keeper, "echo $OLDPWD", inherits_env=False)).stdout == b"\n"
    keeper.run(sh(keeper, "true", cwd="/nowhere"))
    assert keeper.facts["error"] == "cannot enter the folder /nowhere: No such file or directory"


def test_a_folder_that_was_moved_while_a_spare_waited(keeper, work):
    keeper.spares()
    moved = work.rename(work.with_name("moved"))
    work.mkdir()
    assert keeper.run(sh(keeper, "pwd")).stdout == b"%b\n" % bytes(moved)
    keeper.run(sh(keeper, "touch here", cwd=str(work)))
    assert (work / "here").exists()


def test_a_secret_is_in_no_command_line(keeper, work):
    keeper.spares()
    script = 'echo $KEY > seen; tr "\\0" " " < /proc/$$/cmdline'
    assert keeper.run(sh(keeper, script, env={"KEY": "hidden"})).stdout == b"/bin/sh -s "
    assert (work / "seen").read_text() == "hidden\n"


def test_a_command_runs_once_whenever_its_spare_is_killed(keeper, work):
    def kill(spares):
        for spare in spares:
            spare.kill()
        return lambda: not any(spare.is_running() for spare in spares)

    are_gone = kill(keeper.spares())
    assert keeper.run(sh(keeper, "echo a >> out")).code == 0
    wait_for(are_gone)
    for spare in (spares := keeper.spares()):
        spare.suspend()
    number = keeper.start(sh(keeper, "echo b >> out"))
    keeper.outcome(keeper.start(Command(["true"])))  # so the line has been sent
    wait_for(kill(spares))
    assert keeper.outcome(number).code == 0
    keeper.spares()
    assert keeper.run(sh(keeper, "echo c >> out; kill -9 $$")).code == -signal.SIGKILL
    assert (work / "out").read_text() == "a\nb\nc\n"


def test_a_command_that_reads_its_own_output_runs_once(keeper, work):
    keeper.spares()
    script = "echo a >> out; dd if=/dev/stdout of=/dev/null iflag=nonblock; exit"
    keeper.run(sh(keeper, script))
    assert (work / "out").read_text() == "a\n"


def test_limits_and_timeouts_apply(keeper):
    keeper.spares()
    keeper.run(sh(keeper, "while :; do :; done", limits=Limits(cpu_time=0.05)))
    assert (keeper.facts["cause"], keeper.facts["cpu_time"] >= 0.05) == ("cpu_time", True)
    keeper.run(sh(keeper, "sleep 600"), timeout=0.05)
    assert keeper.facts["cause"] == "timeout"


@pytest.mark.parametrize("is_killed", [False, True])
def test_no_spare_outlives_its_keeper(keeper, is_killed):
    spares = keeper.spares(20)
    if is_killed:
        keeper.process.kill()
    keeper.close()
    wait_for(lambda: not any(is_alive(spare.pid) for spare in spares))


def test_the_next_keeper_ends_a_subshell_that_has_lost_its_leader(keeper, work, tmp_path):
    os.mkfifo(work / "never")
    first = keeper.spares()
    keeper.start(sh(keeper, "(read never < never) & echo $$ $! > pids; wait"))
    wait_for(lambda: (work / "pids").exists() and (work / "pids").read_text())
    leader, subshell = map(int, (work / "pids").read_text().split())
    assert leader in (spare.pid for spare in first)
    keeper.process.kill()
    os.kill(leader, signal.SIGKILL)
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, {})) as following:
        following.send(Kind.ATTACH, 1)
        following.outcome(1)
        assert following.facts["cause"] == "lost"
    assert not is_alive(subshell)
