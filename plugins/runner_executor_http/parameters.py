"""The schema of the http executor's parameters."""

from runner.sdk import schema

_CREDENTIALS = schema.record({"username": schema.scalar(), "password": schema.secret()})

_PROXY = schema.record(
    {
        "protocol": schema.text("Default: http."),
        "host": schema.text(),
        "port": schema.integer(),
        "auth": _CREDENTIALS,
    },
    "A URL, its parts, or false for none. Default: HTTP_PROXY, HTTPS_PROXY and NO_PROXY.",
    required=["host"],
)

_TLS = schema.record(
    {
        "ca_file": schema.text("Trust these authorities instead of the system's."),
        "cert_file": schema.text("The client's certificate."),
        "key_file": schema.text("Its key."),
        "passphrase": schema.secret("Unlocks the key."),
        "servername": schema.text("The name that the server's certificate must bear."),
        "rejectUnauthorized": schema.boolean("False accepts any certificate."),
    }
)

_FILE = schema.record({"name": schema.text(), "path": schema.text()}, required=["name", "path"])

SCHEMA = schema.record(
    {
        "url": schema.text(),
        "method": schema.text("The HTTP method. Default: get."),
        "params": schema.mapping(description="Added to the query."),
        "paramsSerializerOptions": schema.record(
            {"arrayFormat": schema.choice(["brackets", "indices", "repeat", "comma"])}
        ),
        "headers": schema.mapping(schema.scalar()),
        "auth": _CREDENTIALS,
        "data": schema.json_body(schema.anything("The body. An object or a list is sent as JSON.")),
        "files": schema.array(_FILE, "Sent as a multipart form, with the keys of `data`."),
        "timeout": schema.duration(
            "The time limit of the whole request. Default: 60s, or 1h with files. 0 is none."
        ),
        "maxRedirects": schema.integer("Default: 21.", minimum=0),
        "maxContentLength": schema.size("The largest reply. Default: 16mb, or 10gb to a file."),
        "proxy": {**_PROXY, "type": ["object", "string", "boolean"]},
        "httpsAgent": _TLS,
        "success_statuses": schema.array(
            schema.integer(minimum=100, maximum=599), "Default: 200 to 299.", minItems=1
        ),
        "contains": schema.text("Text that the reply must hold."),
        "check_only": schema.boolean("Read no further than the status and `contains` need."),
        "responseType": schema.text("json also makes values of its fields; text is not parsed."),
        "responseEncoding": schema.text("Default: the reply's charset, or UTF-8."),
        "responseToFile": schema.text("Save the reply here."),
        "noReturnDataOutput": schema.boolean("Leave the data output empty."),
        "returnHeaderDataOutput": schema.boolean("Add the reply's headers to the output."),
    },
    required=["url"],
)
