"""Following a page of the manual as a reader does, block by block.

| Block | What is done with it |
|---|---|
| `sh` | Each command is run, and must succeed |
| `console` | Each `$` command must print the lines below it, and succeed or fail as they show |
| Any with `file=NAME` | It is saved under that name. `append=NAME` adds it to the end |
| `diff` with `file=NAME` | The change is made |
| `text` with `from=daemon` | The daemon must print these lines, in this order |

In what is shown, `…` stands for any text or lines. So do the things that differ from one reader to
the next: run ids, durations, user names and the dates of the pages' present year. Other dates must
be as shown. A run id that was shown once means that same run from then on.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from support.waiting import free_port, wait_for

ROOT = Path(__file__).parents[2]

_PRESENT_YEAR = 2027
_PORTS = ("8080", "3456")
_RUN_ID = r"\b[0-9a-f]{12}\b"
_TIME = r"[ T][\d:]{8}(?:\+\d\d:\d\d)?"
_VARYING = {
    rf"{_PRESENT_YEAR}-\d\d-\d\d{_TIME}": rf"[\d-]{{10}}{_TIME}",
    rf"{_PRESENT_YEAR}-\d\d-\d\d": r"[\d-]{10}",
    r"\b[\d.]+m?s\b": r"[\d.]+m?s",
    r"\b\d+ MB": r"\d+ MB",
    r"\bos:\w+": r"os:\S+",
    r"…": r".*",
    r" +": r" +",
}
_TOKEN = re.compile("|".join(f"({one})" for one in (_RUN_ID, *_VARYING)))
_DAEMON = re.compile(r"make run|runner( --ui)?")
_SHOWS_FAILURE = re.compile(r"^(\S+: )?error: |^\w+ failed: ", re.MULTILINE)
_ONLY_LOOKS = re.compile(r"(runner (runs|show|why|logs|chains)|cat|ls) [^>]*")


class Block(NamedTuple):
    language: str
    options: dict
    text: str


def blocks_of(page):
    written = page.read_text()
    assert not re.search(r"^ +```", written, re.MULTILINE), "nothing would test an indented block"
    found = re.findall(r"^```(\w*)(.*)\n((?s:.*?))^```", written, re.MULTILINE)
    return [
        Block(language, dict(one.split("=") for one in options.split()), text)
        for language, options, text in found
    ]


def commands_of(block):
    """Each command, with what it is shown to print, or with None."""
    if block.language == "sh":
        return [(one, None) for one in re.split(r"(?<!\\)\n", block.text.strip())]
    assert block.text.startswith("$ "), f"no command prints this:\n{block.text}"
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE)


class Reader:
    """Someone at a terminal in the sandbox, with a second terminal for the daemon."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.replacements = {port: str(free_port()) for port in _PORTS}
        """Text of the page, and what it is on this machine."""
        self.stand_ins = {}
        """Commands that a test cannot run, and the functions to call in their place."""
        self.daemon = None
        self._log_read = 0
        self._last = ""
        self._runs = {}
        self._shell_state = sandbox.scratch / "shell-state"
        self._shell_state.write_text(f"cd {shlex.quote(str(sandbox.path))}\n")
        self._folder = sandbox.path
        sandbox.env["PATH"] = f"{Path(sandbox.command).parent}:{os.environ['PATH']}"

    def localise(self, text):
        known = self.replacements | self._runs
        anything = "|".join(rf"(?<!\w){re.escape(one)}\b" for one in known)
        return re.sub(anything, lambda found: known[found[0]], text)

    def localise_files(self, folder):
        for path in filter(Path.is_file, folder.rglob("*")):
            path.write_text(self.localise(path.read_text()))

    def follow(self, page):
        for block in blocks_of(page):
            self.take(block)
        assert not self.stand_ins, "the page no longer has these commands"

    def take(self, block):
        text = self.localise(block.text)
        match block.language, block.options:
            case (("sh" | "console"), _):
                for command, shown in commands_of(block):
                    self.enter(command, shown)
            case "diff", {"file": name}:
                old, new = (
                    "".join(line[1:] for line in text.splitlines(True) if line[0] != sign)
                    for sign in "+-"
                )
                content = self.sandbox.read(self._folder / name)
                assert content.count(old) == 1, f"{name} does not have this once:\n{old}"
                self._save(name, content.replace(old, new))
            case _, {"file": name}:
                self._save(name, text)
            case _, {"append": name}:
                before = (self._folder / name).read_text()
                self._save(name, before + text)
            case "text", {"from": "daemon"}:
                self._await_daemon(block.text)
            case _:
                raise AssertionError(f"nothing would test this block:\n{block.text}")

    def _save(self, name, content):
        if self.daemon:  # so that an earlier reload is not taken for this one
            self._log_read = len(self.daemon.log)
        self.sandbox.write_file(self._folder / name, content)

    def enter(self, command, shown=None):
        if command in self.stand_ins:
            self.stand_ins.pop(command)()
        elif _DAEMON.fullmatch(command):
            self._start_daemon(command)
            self._await_daemon(shown or "")
        elif shown and _ONLY_LOOKS.fullmatch(command):  # a reader is slower than the daemon
            wait_for(lambda: self._does_as_shown(command, shown), describe=lambda: self._last)
        else:
            assert self._does_as_shown(command, shown), self._last

    def _does_as_shown(self, command, shown):
        state = shlex.quote(str(self._shell_state))
        remember = f"""{{ echo "cd '$PWD'"; export -p; }} > {state}"""
        done = subprocess.run(
            ["sh", "-c", f". {state}\n{self.localise(command)}\ncode=$?; {remember}; exit $code"],
            env=self.sandbox.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=150,
        )
        self._last = f"$ {command}\n{done.stdout}[exit code {done.returncode}]"
        self._folder = Path(shlex.split(self._shell_state.read_text().partition("\n")[0])[1])
        if bool(done.returncode) != bool(_SHOWS_FAILURE.search(shown or "")):
            return False
        return shown is None or self._fits(shown, done.stdout)

    def _start_daemon(self, command):
        state = shlex.quote(str(self._shell_state))
        self.daemon = self.sandbox.start("-c", f". {state}; exec {command}", program="sh")
        self._log_read = 0

    def _await_daemon(self, shown):
        for line in shown.splitlines():
            found = self.sandbox.wait(
                lambda line=line: self._search(line, self.daemon.log[self._log_read :], "(?m)^{}")
            )
            self._log_read += found.end()

    def _fits(self, shown, printed):
        """Whether this is all that was printed."""
        return bool(self._search(shown, printed.rstrip("\n") + "\n" * bool(printed), r"\A{}\Z"))

    def _search(self, shown, printed, frame):
        """Find the shown lines, and learn the run ids in them."""
        new_runs = set()

        def pattern_of(piece, kind):
            if kind > 1:
                return list(_VARYING.values())[kind - 2]
            if piece in self._runs:
                return self._runs[piece]
            if piece in new_runs:
                return f"(?P=_{piece})"
            new_runs.add(piece)
            others = "".join(f"(?!{one})" for one in self._runs.values())
            return f"{others}(?P<_{piece}>{_RUN_ID})"

        def line_pattern(line):
            pattern, end = "", 0
            for token in _TOKEN.finditer(line):
                pattern += re.escape(self.localise(line[end : token.start()]))
                pattern += pattern_of(token[0], token.lastindex)
                end = token.end()
            return pattern + re.escape(self.localise(line[end:])) + r" *\n"

        lines = (r"(?:.*\n)*?" if one == "…" else line_pattern(one) for one in shown.splitlines())
        if found := re.search(frame.format("".join(lines)), printed):
            self._runs |= {name[1:]: run for name, run in found.groupdict().items()}
        return found
