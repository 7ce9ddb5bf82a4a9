"""Reading values, the environment and secrets."""

import os

from runner.expressions.function import function
from runner.expressions.functions.quoting import enclose, escape, unescape
from runner.expressions.scope import Scope
from runner.expressions.values import Value, authored, bare


def _read(scope: Scope, name: Value) -> Value:
    value = scope.value(authored(name, "which value to read"))
    return "" if value is None else value


@function("GV", "GETVALUE", keeps_marks=True)
def get_value(scope: Scope, name: Value, quote: Value = "") -> Value:
    return enclose(_read(scope, name), quote) if quote else _read(scope, name)


@function("GVQ", "GETVALUEQUOTED", keeps_marks=True)
def get_value_quoted(scope: Scope, name: Value, quote: Value = "'") -> Value:
    return enclose(_read(scope, name), quote or "'")


@function("GVESCAPE", "GETVALUEESCAPE", keeps_marks=True)
def get_value_escaped(scope: Scope, name: Value) -> Value:
    return escape(scope, [_read(scope, name)])


@function("GVUNESCAPE", "GETVALUEUNESCAPE", keeps_marks=True)
def get_value_unescaped(scope: Scope, name: Value) -> Value:
    return unescape(scope, [_read(scope, name)])


@function("ENV", "GENV", keeps_marks=True)
def environment(name: Value, quote: Value = "") -> Value:
    return enclose(os.environ.get(authored(name, "an environment variable"), ""), quote)


@function("SECRET", keeps_marks=True)
def secret(scope: Scope, name: Value) -> Value:
    return scope.secrets.read(authored(name, "a secret"))


@function("RAW", keeps_marks=True)
def raw(value: Value) -> Value:
    return bare(value)
