"""The schemas of the sql, postgres and mysql executors' parameters."""

from runner.sdk import schema

_CSV = schema.record(
    {
        "headers": {"type": ["boolean", "array"], "items": schema.text()},
        "delimiter": schema.text(minLength=1, maxLength=1),
        "quote": schema.text(minLength=1, maxLength=1),
        "rowDelimiter": schema.text(),
        "quoteColumns": schema.boolean("Quote every field."),
        "writeBOM": schema.boolean(),
        "escapeFormulas": schema.boolean(
            "Put ' before what a spreadsheet would run. Default: true."
        ),
    }
)

_COMMAND = {
    "command": schema.text("One statement or several."),
    "command_file": schema.text("A file that holds the command, which may have calls in it."),
    "args": schema.mapping(description="More values for the calls in `command_file`."),
    "max_connections": schema.integer(
        "The most connections to one database at once. Default: 20.", minimum=1
    ),
    "csvFileExport": schema.text("Write the rows here as CSV."),
    "csvOptions": _CSV,
    "jsonFileExport": schema.text("Write the rows here as JSON."),
    "xlsxFileExport": schema.text("Write the rows here as a workbook."),
    "xlsxSheetName": schema.text(),
    "xlsxAuthorName": schema.text(),
    "fileExport": schema.text("Takes the output of COPY TO STDOUT, or else the rows as JSON."),
    "localInFile": schema.text("Feeds COPY FROM STDIN, or LOAD DATA LOCAL INFILE 'mystream'."),
}

_TLS = schema.record(
    {
        "ca": schema.text("A file of authorities to trust instead of the system's."),
        "cert": schema.text("The client's certificate file."),
        "key": schema.text("Its key file."),
        "rejectUnauthorized": schema.boolean("False accepts any certificate."),
    }
)

_SERVER = {
    "url": schema.text("The database, as a SQLAlchemy URL. The other keys replace its parts."),
    "host": schema.text(),
    "port": {"type": ["integer", "string"]},
    "user": schema.text(),
    "password": schema.secret(),
    "database": schema.text(),
    "ssl": {**_TLS, "type": ["object", "boolean"]},
}

_MILLISECONDS = schema.number("In milliseconds.", minimum=0)
_IGNORED = {"deprecated": True, "description": "Runnerty's driver took it. It has no effect here."}

_POSTGRES = {
    "application_name": schema.text(),
    "connectionTimeoutMillis": _MILLISECONDS,
    "statement_timeout": _MILLISECONDS,
    "query_timeout": _MILLISECONDS,
} | dict.fromkeys(
    ("encoding", "keepAlive", "keepAliveInitialDelayMillis", "idle_in_transaction_session_timeout"),
    _IGNORED,
)

_MYSQL = {
    "socketPath": schema.text(),
    "connectTimeout": _MILLISECONDS,
    "multipleStatements": schema.boolean("Default: true."),
} | dict.fromkeys(("charset", "timezone", "insecureAuth", "flags", "debug"), _IGNORED)

CONNECTION = _SERVER | _POSTGRES | _MYSQL
"""The keys that say which database to connect to, and how."""

SQL = schema.record(_COMMAND | CONNECTION, required=["url"])
POSTGRES = schema.record(_COMMAND | _SERVER | _POSTGRES)
MYSQL = schema.record(_COMMAND | _SERVER | _MYSQL)
