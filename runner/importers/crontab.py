"""A user's or the system's crontab, read as Debian cron and cronie read it."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath

from runner.expressions.values import Json
from runner.importers.imported import OVERLAPPING, Imported, id_from, present
from runner.importers.literal import literal

_VARIABLE = re.compile(r"""(?:(["'])([^=]*?)\1|([^\s=]+))\s*=\s*(.*)""")
# A leading dash only keeps the job out of cronie's log.
_JOB = re.compile(r"-?(@\w+|[\d*~]\S*(?:[ \t]+\S+){4})[ \t]+(.+)")
_MORE_FIELDS = re.compile(
    r"(?:(?:[\d*?][\d*/,#L-]*|(?i:(?:sun|mon|tue|wed|thu|fri|sat)[-,]?)+)[ \t]+){1,2}"
)
_USER_COLUMN = re.compile(r"([A-Za-z_][\w.-]*)[ \t]+(?![<>|&;#]|-(?![nqs]+\s))(\S.*)")
# cronie's and the BSDs' options: no mail on success, no log line, and a single run at a time.
_OPTIONS = re.compile(r"(?:-[nqs]+[ \t]+)*")
_PERCENT_OR_TEXT = re.compile(r"%|\\.?|[^\\%]+")
# Linux starts no command that is longer.
_MAX_LINE_LENGTH = 128 * 1024

_ACCOUNTS = {"root", "www-data", "nobody", "daemon", "postgres", "apache", "ubuntu", "ec2-user"}
_PROGRAMS = re.compile(
    r"(ba|z|da)?sh|cd|test|echo|env|exec|nice|flock|timeout|sleep|sudo|find|rm|cp|mv|touch|tar"
    r"|curl|wget|rsync|docker|git|make|systemctl|node|(php|python|perl|ruby)[\d.]*"
)
_PRELUDE = re.compile(r"(cd|test|\[|sleep|source|\.|export|umask|mkdir|command -v)\s")
_WRAPPERS = re.compile(
    r"(ba|z|da)?sh|env|exec|(io)?nice|flock|timeout|sudo|nohup|chronic|time|node"
    r"|(php|python|perl|ruby)[\d.]*"
)
_NOT_A_PROGRAM = re.compile(r"-.*|[\d.]+[smhd]?|.*\.(lock|lck|pid)|")
_MAIL_NOTE = (
    "cron mailed each job's output, and runner keeps it for `runner logs`: "
    "to be told of failures, add a mail notifier for on_fail"
)
_SIX_FIELDS = (
    "six time fields may start with a second or end with a year: "
    "write all seven (second first, year last), or five"
)
_CRON_TZ_NOTE = (
    "CRON_TZ sets the time zone of the schedules below it, as in cronie."
    " Debian's and Ubuntu's cron ignore it: "
    "if the jobs ran there, remove `timezone` from their chains"
)
_SETTINGS = {
    "MAILTO": _MAIL_NOTE,
    "MAILFROM": "runner does not mail output",
    "CONTENT_TYPE": "runner does not mail output",
    "CONTENT_TRANSFER_ENCODING": "runner does not mail output",
    "RANDOM_DELAY": "jobs start on time: give a trigger an offset to delay it",
}
"""Variables that instruct cron itself, and why they are not carried over."""


@dataclass(frozen=True)
class _Entry:
    where: str
    when: str
    rest: str
    """The command, after a user's name in a system crontab."""
    variables: dict[str, str]
    comment: str


def is_crontab_line(line: str) -> bool:
    return bool(_JOB.fullmatch(line.strip()))


def convert(
    text: str, own_user: str, *, has_users: bool | None = None, suspects_users: bool = False
) -> Imported:
    """Convert a crontab to chains.

    `own_user` will run runner. Without `has_users`, the lines tell whether they name users;
    with `suspects_users` it is enough that they could.
    """
    imported = Imported()
    entries = [_with_more_fields(entry) for entry in _read(text, imported)]
    if has_users is None:
        has_users = _seems_to_have_users(entries, own_user, suspects_users, imported)
    for entry in entries:
        if len(entry.when.split()) == 6 and not re.search(r"\?|\d{4}", entry.when):
            imported.leave_out(entry.where, _SIX_FIELDS)
            continue
        user, command = own_user, entry.rest
        if has_users:
            if not (match := _USER_COLUMN.fullmatch(entry.rest)):
                imported.leave_out(entry.where, "expected a user's name, then the command")
                continue
            user, command = match.groups()
        options = _OPTIONS.findall(command)[0]
        command = command.removeprefix(options)
        _note_differences(entry, imported)
        if user != own_user:
            imported.note(
                entry.where,
                f"it runs as {user} through `sudo -n`, which {own_user} must be allowed to use",
            )
        parameters = _shell(command, entry.variables, None if user == own_user else user)
        chain = present(
            id=id_from(_name_of(_split_at_percent(command)[0])),
            description=entry.comment,
            timezone=entry.variables.get("CRON_TZ"),
            triggers=[_trigger(entry.when)],
            **({} if "s" in options else OVERLAPPING),
            processes=[{"id": "PROCESS-1", "exec": {"id": "shell", **parameters}}],
        )
        imported.add(entry.where, "chain", chain)
    return imported


def _read(text: str, imported: Imported) -> list[_Entry]:
    entries: list[_Entry] = []
    variables: dict[str, str] = {}
    comment = ""
    for number, whole_line in enumerate(text.split("\n"), 1):
        line, where = whole_line.strip(), f"line {number}"
        if len(line) > _MAX_LINE_LENGTH:
            imported.leave_out(where, f"it is over {_MAX_LINE_LENGTH >> 10} KB long")
        elif job := _JOB.fullmatch(line):
            entries.append(_Entry(where, job[1], job[2], dict(variables), comment))
        elif not line.startswith("#") and (variable := _VARIABLE.fullmatch(line)):
            name, value = variable[2] or variable[3] or "", _unquoted(variable[4])
            if name not in _SETTINGS:
                variables[name] = value
            elif value:
                imported.note(where, f"{name}={value} is not carried over: {_SETTINGS[name]}")
            if name == "CRON_TZ" and value:
                imported.note(where, _CRON_TZ_NOTE)
            if name == "TZ":
                imported.note(
                    where, "TZ is passed to commands but, as in cron, does not affect schedules"
                )
        elif line and not line.startswith("#"):
            imported.leave_out(where, f"not a variable, nor a time and a command: {line[:100]!r}")
        comment = " ".join(line.lstrip("#").split()) if line.startswith("#") else ""
        if is_crontab_line(comment):
            comment = ""  # A job that was switched off does not describe the next one.
    return entries


def _unquoted(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if is_quoted else value


def _with_more_fields(entry: _Entry) -> _Entry:
    """Move a sixth and a seventh time field, which supercronic takes, out of the command."""
    more = None if entry.when.startswith("@") else _MORE_FIELDS.match(entry.rest)
    if not more:
        return entry
    return replace(entry, when=f"{entry.when} {more[0]}", rest=entry.rest[more.end() :])


def _name_of(command: str) -> str:
    """Return the name of the program or script that does a job's work. Arguments may be secret."""
    steps = [one.strip(" \t({") for one in re.split(r"&&|\|\||;", command)]
    step = next((one for one in steps if one and not _PRELUDE.match(one)), steps[0])
    words = (PurePath(word.strip("'\"")).name for word in step.split() if "=" not in word)
    programs = [word for word in words if not _NOT_A_PROGRAM.fullmatch(word)] or [""]
    name = next((one for one in programs if not _WRAPPERS.fullmatch(one)), programs[0])
    return PurePath(name).stem


def _seems_to_have_users(
    entries: list[_Entry], own_user: str, suspects_users: bool, imported: Imported
) -> bool:
    columns = [_USER_COLUMN.fullmatch(entry.rest) for entry in entries]
    names = {column[1] for column in columns if column}
    accounts = names & (_ACCOUNTS | {own_user})
    could_be_users = all(columns) and not any(map(_PROGRAMS.fullmatch, names))
    if could_be_users and (accounts or suspects_users):
        return True
    if doubtful := (names if could_be_users else accounts):
        imported.note(
            "the crontab",
            f"{min(doubtful)!r} was read as a command: "
            "if it is a user, import again with --format system-crontab",
        )
    return False


def _note_differences(entry: _Entry, imported: Imported) -> None:
    if entry.when.lower() == "@reboot":
        imported.note(entry.where, "@reboot now runs each time runner starts, not only at boot")
    if "\\\\" in entry.rest:
        imported.note(entry.where, r"\\ is kept, as by cronie; Debian's cron made it one backslash")


def _trigger(when: str) -> dict[str, Json]:
    if when.lower() == "@reboot":
        return {"id": "immediate"}
    fields = when.split()
    trigger = {"id": "schedule", "schedule_interval": literal(" ".join(fields))}
    if len(fields) > 5:
        return trigger if "?" in when else trigger | {"cron_dialect": "cronexpr"}
    days = fields[2::2]
    # With `*/2` in one day field, cron wants both to match, where other dialects take either.
    if "*" not in days and any(field.startswith("*") for field in days):
        trigger["cron_dialect"] = "debian"
    return trigger


def _shell(written: str, variables: dict[str, str], as_user: str | None) -> dict[str, Json]:
    """Return the shell executor's parameters for a job.

    The command stays whole: cutting it at pipes and `&&` would change what it does.
    """
    command, stdin = _split_at_percent(written)
    env = {name: value for name, value in variables.items() if name != "CRON_TZ"}
    shell = env.get("SHELL") or "/bin/sh"
    start: dict[str, Json]
    if as_user:
        keep = [f"--preserve-env={','.join(env)}"] if env else []
        # sudo sets these two itself, whatever it is told to keep.
        again = [f"{name}={env[name]}" for name in ("HOME", "PATH") if name in env]
        sudo = ["sudo", "-n", "-H", "-u", as_user, *keep, "--", "env", *again]
        start = {"argv": [*sudo, shell, "-c", f"cd || exit; {command}"]}
    else:
        start = {"command": command} if shell == "/bin/sh" else {"argv": [shell, "-c", command]}
    parameters: dict[str, Json] = literal(present(**start, stdin=stdin, env=env))
    if not as_user:
        parameters["cwd"] = literal(env.get("HOME")) or "@ENV(HOME)"
    return parameters


def _split_at_percent(written: str) -> tuple[str, str]:
    """Split a job into its command and its standard input.

    The first unescaped `%` starts standard input, and each later one is a line break.
    """
    parts = [""]
    for token in _PERCENT_OR_TEXT.findall(written):
        if token == "%":
            parts.append("")
        else:
            parts[-1] += "%" if token == r"\%" else token
    stdin = "\n".join(parts[1:])
    return parts[0], stdin if not stdin or stdin.endswith("\n") else stdin + "\n"
