"""Each parser that runner has of its own, with samples for the fuzzer to start from."""

import json
import tempfile
from datetime import UTC
from functools import cache
from itertools import islice
from pathlib import Path
from unittest.mock import Mock
from zoneinfo import ZoneInfo

from runner.expressions.functions import runner_functions
from runner.expressions.parser import Language
from runner.expressions.scope import Scope
from runner.expressions.secrets import Secrets
from runner.expressions.template import evaluate
from runner.expressions.values import ExpressionError
from runner.importers import formats
from runner.importers.imported import SourceError
from runner.keeper import spool
from runner.keeper.frames import VERSION, Kind, pack, pack_json, parse
from runner.plan.problems import Problems
from runner.plan.source.reading import parse_source
from runner.sdk import ParameterError
from runner.timing.calendars import PAGE, Calendar
from runner.timing.ics import read_events
from runner.timing.ics_lines import CalendarError
from runner_executor_shell.rendering import render
from runner_executor_sql.binding import bind
from runner_executor_sql.databases import database_for
from runner_executor_sql.databases.base import Database
from runner_trigger_schedule import ScheduleTrigger
from support.calendars import ics
from support.fuzzing import Target, fuzz
from support.shells import SPOT, filled

TESTS = Path(__file__).parents[1]
NOW = 1_800_000_000
ZONE = ZoneInfo("Europe/Madrid")
FUNCTIONS = {name: function for function in runner_functions() for name in function.names}
LANGUAGE = Language(lambda: FUNCTIONS)
PLANS = sorted(TESTS.glob("conformance/cases/*/plan.json"))


def text_of(data):
    return data.decode(errors="replace")


def encoded(*texts):
    return [text.encode() for text in texts]


def strings_in(node):
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from strings_in(child)
    elif isinstance(node, str):
        yield node


def expression(data):
    scope = Scope(Secrets(), UTC)
    scope.now = scope.scheduled_at = NOW
    evaluate(LANGUAGE.compile(text_of(data)), scope)


def plan_file(name):
    def read(data):
        problems = Problems()
        if source := parse_source(name, text_of(data), problems):
            source.line_of(("chains", 0, "processes", 0, "id"))
        else:
            assert problems.error_count, "it was refused with no message"

    return read


def cron(data):
    trigger = ScheduleTrigger({"schedule_interval": text_of(data)}, ZONE)
    instants = list(islice(trigger.occurrences(NOW, NOW + 10**9), 3))
    assert instants == sorted(set(instants))
    trigger.describe()


def calendar(data):
    Calendar("fuzzed", read_events(data)).page(NOW // PAGE, ZONE)


def imported(data):
    json.dumps(vars(formats.convert(text_of(data), "jobs", "me")[1]), default=str)


def shell(data):
    render({"command": filled(text_of(data), "a"), "errexit": True})


@cache
def unconnected(backend):
    database = object.__new__(database_for(backend))
    Database.__init__(database, Mock(**{"dialect.paramstyle": "format"}), {}, None)
    return database


def sql(data):
    for backend in ("sqlite", "postgres", "mysql"):
        bind(filled(text_of(data), "a"), unconnected(backend))


def spooled(data):
    spool.read_ledger(data)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "1").write_bytes(data)
        transcript = spool.Transcript(folder, 1)
        transcript.restore()
        while transcript.has_unread:
            parse(transcript.read())
        transcript.remove()


def _expressions():
    for plan in PLANS:
        if "//" not in plan.read_text():
            yield from (one for one in strings_in(json.loads(plan.read_text())) if "@" in one)
    yield from (f"@{name}(a, 2, '3 b')" for name in FUNCTIONS)


def _schedules():
    lines = (TESTS / "schedule/cron-vectors.jsonl").read_text().splitlines()
    return [json.loads(line)["expr"] for line in lines]


TARGETS = {
    "expressions": Target(expression, (ExpressionError,), encoded(*_expressions())),
    "json": Target(
        plan_file("plan.json"),
        (),
        [
            *(plan.read_bytes() for plan in PLANS[:10]),
            b'// a\n{"chains": [/* b */ {"id": "\\u00e9 // \\"", "n": -1.5e3, "x": [null, true]}]}',
        ],
    ),
    "yaml": Target(
        plan_file("plan.yaml"),
        (),
        encoded(
            "%YAML 1.2\n---\nchains:\n  - &a\n    id: A  # b\n    processes:\n      - id: P\n"
            "        run: |\n          echo @GV(x)\n  - <<: *a\n    n: [0x1f, 1e3, ~, no, .inf]\n",
            "? [a]\n: !!str 1\nb: &b {c: \"\\u00e9\", d: 'e''f'}\ng: [*b, *b]\nh: >-\n  i\n",
        ),
    ),
    "cron": Target(cron, (ParameterError,), encoded(*_schedules(), "2030-01-31T10:00:00+01:00")),
    "calendars": Target(
        calendar,
        (CalendarError,),
        [file.read_bytes() for file in sorted(TESTS.glob("calendars/cases/*.ics"))],
    ),
    "crontabs": Target(
        imported,
        (SourceError,),
        encoded(
            "MAILTO=\"\"\nCRON_TZ=UTC\nA = 'b c'\n# d\n*/5 1-3 * jan mon,tues cat%a\\%b%c\n",
            "SHELL=/bin/bash\n@reboot root -n ./a\n@daily app cd /srv && ./b >/dev/null 2>&1\n",
            "0 0 31 2 * echo '@GV(x)' \"$HOME\"\n-0~30 * * * * true\n",
        ),
    ),
    "shell": Target(
        shell,
        (ValueError,),
        encoded(
            f'if [ -f {SPOT} ] && ! x=$(wc -l < "{SPOT}"); then echo $((x + ${{y:-1}})); fi\n:',
            f"cat <<-'EOF' | sh -c 'echo \"$1\"' sh {SPOT}\n\t`a` {SPOT}\n\tEOF\ncat <<A\n$(b)\nA",
            f"f() {{ for a in {SPOT}; do case $a in b|c) $'d' ;; esac; done; }}; f <(e) >&2 &",
            f"sudo -u a env B={SPOT} xargs -I{{}} find . -exec awk '/a/' {{}} ';' | sed 's/a/b/'",
            f'a=(b [1]=c); [[ {SPOT} -gt 1 ]] || eval "$x" `git -c a.b=c tar -I d -- {SPOT}`',
        ),
    ),
    "spool": Target(
        spooled,
        (),
        [
            pack(Kind.HEADER, VERSION, b"boot")
            + pack(Kind.HELD, 1, b"marker")
            + pack(Kind.SPAWNED, 1, b"123", NOW)
            + pack(Kind.RELEASE, 1),
            pack(Kind.STDOUT, 1, b"one\n", NOW)
            + pack(Kind.MASKED, 1)
            + pack(Kind.STDERR, 1, b"***", NOW)
            + pack_json(Kind.EXIT, 1, {"code": 0}, NOW),
        ],
    ),
    "sql": Target(
        sql,
        (ValueError,),
        encoded(
            f"SELECT a, 'b''{SPOT}', E'\\n{SPOT}' /* c /* d */ */ FROM \"t\" WHERE a = {SPOT} -- e",
            f"INSERT INTO `t` VALUES ({SPOT}, DATE '{SPOT}', $x$y$x$); /*! SET a = 1 */ # b",
            f"CREATE TRIGGER a BEGIN UPDATE [t] SET b = CASE WHEN c BETWEEN {SPOT} AND 2 END; END;",
        ),
    ),
}


_FOUND = {
    "calendars": [ics(f"UID:a|DTSTART;TZID=America/{'a/' * 1000}b:20300101T090000")],
    "shell": [
        f"a {SPOT} ".encode() + b"| " * 30_000,
        f"env B={SPOT} xargs -I{{}} ".encode() * 3000,
    ],
}


def fuzz_target(name, seed, **extent):
    return fuzz(TARGETS[name], seed, _FOUND.get(name, ()), **extent)
