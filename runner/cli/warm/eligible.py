"""Which command lines may get a warm start, judged without the time that click takes to import."""

import os
import sys

from runner.state_folder import state_folder_of

BRIEF_COMMANDS = (
    *("validate", "render", "forecast", "chains", "runs", "show", "why", "logs", "nodes", "pools"),
    *("start", "kill", "resume", "rerun", "pause", "unpause", "approve", "reject", "audit"),
    *("add", "update", "remove", "export", "monitors", "circuits", "link"),
)
"""A command that may last keeps its own process, as a fork would end with the daemon's service."""

_CONFIG_OPTIONS = ("-c", "--config")
_PROJECT_OPTIONS = (*_CONFIG_OPTIONS, "-p", "--plan", "--env-file")


def folder_to_ask(arguments: list[str]) -> str | None:
    """Return the state folder whose command server may run this. Any would give the same result."""
    words = [part for one in arguments for part in one.split("=", one.startswith("--"))]
    command = next((word for word in words[::2] if word not in _PROJECT_OPTIONS), None)
    is_brief = command in BRIEF_COMMANDS and not any(map(_waits, words))
    if sys.platform != "linux" or not (is_brief or os.environ.get("_RUNNER_COMPLETE")):
        return None
    configs = (words[at] for at in range(1, len(words)) if words[at - 1] in _CONFIG_OPTIONS)
    config = next(configs, os.environ.get("RUNNER_CONFIG", ""))
    return state_folder_of("" if "://" in config else os.path.dirname(config))


def _waits(word: str) -> bool:
    is_short_options = word.startswith("-") and not word.startswith("--")
    # Only a terminal's own processes are under its job control, or can open it by name.
    reads_terminal = word == "/dev/tty" or (word in ("-", "/dev/stdin") and os.isatty(0))
    return word in ("--wait", "--follow") or (is_short_options and "f" in word) or reads_terminal
