"""Reading values, results, the environment and secrets."""

from runner.expressions.function import function
from runner.expressions.functions.quoting import enclose, escape, unescape
from runner.expressions.scope import Scope
from runner.expressions.values import Outside, Value, authored, bare


def _read(scope: Scope, name: Value) -> Value:
    return scope.read(authored(name, "which value to read"))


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
def environment(scope: Scope, name: Value, quote: Value = "") -> Value:
    return enclose(scope.read_variable(authored(name, "an environment variable")), quote)


@function("SECRET", keeps_marks=True)
def secret(scope: Scope, name: Value) -> Value:
    return Outside(scope.secrets.read(authored(name, "a secret")), is_secret=True)


@function("RESULT", keeps_marks=True)
def result(scope: Scope, path: Value) -> Value:
    return scope.read_result(authored(path, "which result to read"))


@function("RAW", keeps_marks=True)
def raw(value: Value) -> Value:
    return bare(value)
