"""A simple command is started without a shell, and comes out as it would with one."""

import asyncio
import os
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from runner.keeper import simple_commands
from runner.sdk import Command
from runner.sdk.helpers.process import run_command
from runner.sdk.testing import Tried

IS_DASH = os.path.realpath("/bin/sh").endswith("/dash")
VALUES = {"RUNNER_VALUE_1": "a  b * $x 'q' \"\\\n", "RUNNER_VALUE_2": ""}
SCRIPTS = {
    "args": '#!/bin/sh\nprintf "[%s]" "$0" "$@"',
    "dies": "#!/bin/sh\nulimit -c 0; echo before >&2; kill -$1 $$",
    "no-shebang": 'echo "$0 ran"',
    "bad-shebang": "#!/no/such/interpreter",
    "bin/shadowed": "#!/bin/sh\necho $0",
    "parent": "#!/bin/sh\ncat /proc/$PPID/comm",
}
LINES = [
    *("env", "env -0", "/bin/pwd", "pwd", "ls /proc/self/fd", "cat", "ls nowhere"),
    "grep -E '^(SigBlk|Umask)' /proc/self/status",
    *("./args", "./args a=b 'c d' \"e f\"g''", ' ./args --x="${RUNNER_VALUE_1}" \n'),
    *('./args "${RUNNER_VALUE_2}" "${RUNNER_VALUE_9}"', "./args * ~ $HOME #x", "set -e; ./args 1"),
    *("A=1 env", "echo 'a\\nb'", "true", "exit 3", "kill -l 9", "if", ". ./no-shebang"),
    *(f"./dies {name}" for name in ("KILL", "TERM", "SEGV", "INT", "PIPE", "HUP")),
    *("no-such-program", "./nowhere", "./not-executable", "./bin", "shadowed"),
    *("./no-shebang", "./bad-shebang", "setsid ./dies TERM"),
]
ODD_VARIABLES = [{"IFS": "x"}, {"a-b": "1"}, {"OPTIND": "5"}, {"PATH": ":/usr/bin:/bin"}]


def test_a_command_cannot_tell(tmp_path):
    (folder := tmp_path / "link").symlink_to(tmp_path)
    for name, text in {**SCRIPTS, "not-executable": "", "first/shadowed": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755 if text else 0o644)
    path = f"{tmp_path}/first:{tmp_path}/bin:/usr/bin:/bin"
    usual = {**VALUES, "PATH": path, "OLDPWD": "/gone", "SHLVL": "4", "_": "/x"}
    login = dict.fromkeys(("HOME", "USER", "LOGNAME"), "x")

    async def in_keeper(line, env):
        attempt = Tried({})
        command = Command(["/bin/sh", "-c", line], env, str(folder), b"in", inherits_env=False)
        code = (await run_command(attempt, command)).code
        return code, attempt.written["stdout"], attempt.written["stderr"]

    def in_shell(line, env):
        env = {**env, "PWD": str(folder), "RUNNER_ATTEMPT": "test.1"}
        done = subprocess.run(
            ["/bin/sh", "-c", line], env=env, cwd=folder, input=b"in", capture_output=True
        )
        return done.returncode, done.stdout, done.stderr

    def in_any_order(code, out, errors):
        return code, sorted(out.replace(b"\0", b"\n").split(b"\n")), errors

    async def compare():
        for line, odd in [*((one, {}) for one in LINES), *(("env", one) for one in ODD_VARIABLES)]:
            env = usual | login | odd
            assert in_any_order(*await in_keeper(line, env)) == in_any_order(
                *in_shell(line, env)
            ), line
        if IS_DASH:
            assert (await in_keeper("./parent", usual))[1] != b"sh\n"

    asyncio.run(compare())


PIECES = st.sampled_from(
    [
        *"ab=-/%:  \t\n'\"\\$*#~;é",
        '"${RUNNER_VALUE_1}"',
        '"${RUNNER_VALUE_2}"',
        "''",
        "'x y'",
        '"z"',
    ]
)


@settings(max_examples=400)
@given(st.lists(PIECES, max_size=6).map("".join))
def test_a_line_is_split_as_the_shell_splits_it_or_is_left_to_the_shell(rest):
    line = f"/usr/bin/printf '%s\\0' start {rest}"
    env = {"PATH": "/usr/bin", **VALUES}
    as_bytes = {name.encode(): text.encode() for name, text in env.items()}
    if words := simple_commands.words_of(["/bin/sh", "-c", line], as_bytes):
        printed = subprocess.run(["/bin/sh", "-c", line], env=env, capture_output=True).stdout
        assert printed.decode().split("\0")[:-1] == words[2:]
    else:
        assert rest.strip("ab=-/%: ") or not IS_DASH


def test_the_folder_is_named_as_the_shell_names_it(tmp_path, monkeypatch):
    (link := tmp_path / "link").symlink_to(tmp_path)
    monkeypatch.chdir(link)
    for given_folder in (str(link), "/", "/gone", "link", ""):
        said = subprocess.check_output(["/bin/sh", "-c", "printenv PWD"], env={"PWD": given_folder})
        assert simple_commands.working_folder(given_folder.encode()) + b"\n" == said
