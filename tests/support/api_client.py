"""A client of the admin API that holds every JSON answer to the OpenAPI document."""

import contextlib
import http.client
import json
import re
from functools import cached_property
from typing import NamedTuple

import jsonschema_rs

FULL_TOKEN = "full-4f1c9a7be02d55c3"
READ_TOKEN = "read-88d03e6a1b97f4c2"
TOKENS = [{"token": FULL_TOKEN, "access": "full"}, {"token": READ_TOKEN}]


class Frame(NamedTuple):
    event: str
    data: dict
    id: str | None


class ApiClient:
    """A path that does not start with `/` is under /api/v1."""

    def __init__(self, sandbox):
        self.sandbox = sandbox

    def write(self, *chains, api=None, **keys):
        settings = {"port": self.sandbox.port, "tokens": TOKENS, **(api or {})}
        self.sandbox.write(*chains, api=settings, **keys)

    def serve(self, *chains, **keys):
        self.write(*chains, **keys)
        self.daemon = self.sandbox.start()
        return self

    def request(self, method, path, body=None, headers=None, token=FULL_TOKEN):
        return self.sandbox.request(method, _full(path), body, _bearer(token) | (headers or {}))

    def call(self, method, path, body=None, status=200, **keys):
        answer = self.request(method, path, body, **keys)
        assert answer.status == status, answer.body
        if "json" in answer.headers.get("content-type", ""):
            self._check(method, _full(path).partition("?")[0], answer)
        return answer.body

    def get(self, path, **keys):
        return self.call("GET", path, **keys)

    def post(self, path, body=None, **keys):
        return self.call("POST", path, body, **keys)

    def run(self, chain_id, **order):
        """Start a chain, and return its run once that has ended."""
        return self.ended(self.post(f"chains/{chain_id}/start", order)["id"])

    def ended(self, run_id):
        return self.sandbox.wait(lambda: (run := self.get(f"runs/{run_id}"))["ended_at"] and run)

    @contextlib.contextmanager
    def stream(self, path, headers=None, token=FULL_TOKEN):
        connection = http.client.HTTPConnection("127.0.0.1", self.sandbox.port, timeout=60)
        with contextlib.closing(connection):
            connection.request("GET", _full(path), None, _bearer(token) | (headers or {}))
            response = connection.getresponse()
            assert response.getheader("content-type").startswith("text/event-stream")
            response.peek(1)  # it listens by the time that it first speaks
            yield _frames(response)

    @cached_property
    def openapi(self):
        return self.request("GET", "openapi.json").body

    def _check(self, method, path, answer):
        for template, operations in self.openapi["paths"].items():
            pattern = re.sub(r"\{\w+}", "[^/]+", template)
            if method.lower() in operations and re.fullmatch(pattern, path):
                responses = operations[method.lower()]["responses"]
                response = responses[str(answer.status) if answer.status < 400 else "default"]
                schema = response["content"]["application/json"]["schema"]
                whole = schema | {"components": self.openapi["components"]}
                return jsonschema_rs.validate(_closed(whole), answer.body, validate_formats=True)
        raise AssertionError(f"{path} is not in the OpenAPI document")


def _closed(schema):
    """A field that is not documented is a fault too. Errors may add to theirs."""
    if isinstance(schema, list):
        return list(map(_closed, schema))
    if not isinstance(schema, dict):
        return schema
    is_record = "required" in schema and schema.get("title") != "Error"
    closing = {"additionalProperties": False} if is_record else {}
    return {key: _closed(child) for key, child in schema.items()} | closing


def _full(path):
    return path if path.startswith("/") else f"/api/v1/{path}"


def _bearer(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def _frames(response):
    fields = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            fields[name] = value
            continue
        if "event" in fields:
            yield Frame(fields["event"], json.loads(fields["data"]), fields.get("id"))
        fields = {}
