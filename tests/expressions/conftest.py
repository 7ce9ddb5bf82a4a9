from datetime import UTC, datetime

import pytest

from runner.expressions.functions import runner_functions
from runner.expressions.parser import Language
from runner.expressions.scope import Scope
from runner.expressions.secrets import Secrets
from runner.expressions.template import evaluate
from runner.expressions.values import Outside

FUNCTIONS = {name: function for function in runner_functions() for name in function.names}


class Evaluator(Scope):
    """Call it with a text. Keywords are values from outside."""

    functions = FUNCTIONS
    language = Language(lambda: FUNCTIONS)

    def __init__(self):
        super().__init__(Secrets(), UTC)
        self.now = self.scheduled_at = datetime(2024, 3, 5, 14, 7, 9, 45_000, UTC).timestamp()
        self.outside = {}

    def value(self, name):
        return Outside(self.outside[name]) if name in self.outside else super().value(name)

    def __call__(self, text, **outside):
        self.outside = outside
        return evaluate(self.language.compile(text), self)


@pytest.fixture
def run():
    return Evaluator()
