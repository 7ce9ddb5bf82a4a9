"""The JSON Schemas of `general.servers` and `general.api`."""

from runner.plan.schema.oidc import OIDC
from runner.sdk import schema as s

SIGNATURE_HEADERS = {
    "stripe": "stripe-signature",
    "slack": "x-slack-signature",
    "standard": "webhook-signature",
}
"""By `hmac.scheme`."""

_LISTENER = {
    "port": s.integer(minimum=0, maximum=65535),
    "host": s.text("The address to bind."),
    "unix_socket": s.text("A socket path, in place of a port.", minLength=1),
    "ssl": s.boolean("Serve TLS with `key` and `cert`."),
    "key": s.text("The path of the PEM private key."),
    "cert": s.text("The path of the PEM certificate chain."),
    "users": s.array(
        s.record({"user": s.text(), "password": s.secret()}, required=["user", "password"])
    ),
    "limit_req": s.size("The largest request body."),
}

SERVER = s.record(
    {
        "id": s.identifier("The name that triggers use."),
        "endpoint": s.text("The prefix of every path."),
        **_LISTENER,
        "apikey": s.secret("Required in the `x-api-key` header or the `api_key` parameter."),
        "apikey_header": s.text("Holds the `apikey` in place of x-api-key.", minLength=1),
        "hmac": s.record(
            {
                "secret": s.secret(),
                "scheme": s.choice(SIGNATURE_HEADERS, "Default: a signature of the body alone."),
                "header": s.text("Holds the signature of the body. Default: X-Hub-Signature-256."),
                "algorithm": s.choice(("sha256", "sha512", "sha1")),
            },
            required=["secret"],
        ),
        "idempotency_header": s.text("Default: Idempotency-Key."),
        "idempotency_key": s.per_use(
            s.text("What marks a repeat of an earlier request, such as @GV(id).", minLength=1)
        ),
    },
    required=["id"],
)

_CORS = s.record(
    {
        "origin": {
            **s.texts("The origins that may call. True is any."),
            "type": ["boolean", "string", "array"],
        },
        "methods": s.texts("Default: GET,POST."),
        "allowedHeaders": s.texts("Default: any."),
        "exposedHeaders": s.texts(),
        "credentials": s.boolean(),
        "maxAge": s.integer("For how many seconds a browser may keep the answer.", minimum=0),
        "optionsSuccessStatus": s.anything("Ignored."),
        "preflightContinue": s.anything("Ignored."),
    },
    "Lets pages of other origins call the API.",
)

_ACCESS = ("read", "operate", "full")
_RIGHTS = {
    "chains": s.texts("Patterns, such as etl/*, that limit all it sees and does. Default: all."),
    "groups": s.texts("The groups that it is in, which an approval's `approvers` can name."),
}

API_USER = s.record(
    {
        "user": s.text(),
        "password": s.secret("As it is, or as `runner hash-password` prints it."),
        "access": s.choice(_ACCESS, "Default: full."),
        **_RIGHTS,
    },
    required=["user", "password"],
)

API_TOKEN = s.record(
    {
        "token": s.secret(),
        "name": s.text("The token's name in `started_by` and the audit trail."),
        "access": s.choice(_ACCESS, "Default: read."),
        **_RIGHTS,
    },
    required=["token"],
)

API = s.record(
    {
        **_LISTENER,
        "users": s.array(
            API_USER, "Who may log in. With none, `runner link` prints a generated token."
        ),
        "secret": s.secret("Part of the key that signs logins. Change it to sign everybody out."),
        "tokens": s.array(API_TOKEN, "Lasting tokens for scripts and Prometheus."),
        "oidc": OIDC,
        "token_lifetime": s.duration("How long a login lasts. Default: 12h."),
        "basePath": s.text("The prefix of Runnerty's routes."),
        "cors": _CORS,
        "chainsFieldsResponse": s.array(s.text()),
        "processFieldsResponse": s.array(s.text()),
        "log_display_level": s.anything("Ignored."),
    },
    "Turns the admin API and the web UI on.",
)
