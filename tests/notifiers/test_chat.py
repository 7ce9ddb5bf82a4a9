"""Local servers stand in for the services, and refuse what their documentation refuses."""

import asyncio
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.sdk import Outside, join
from runner.sdk.chat import INVISIBLE, fit
from runner.sdk.testing import try_notifier
from runner_notifier_apprise import AppriseNotifier
from runner_notifier_telegram.markup import text_in

LOUD = "<!channel> <@U1> @here <http://a.invalid|click> [a](b) *bold* `x` & ann@a.invalid my_file"
LINK = "https://runner.example"


def assert_quiet(text):
    assert not re.search(r"<!channel|<@U1|@here|<http[^>]*\|", text)
    assert re.search(r"ann@a\\?\.invalid my\\?_file", text)


def units(text):
    return len(text.encode("utf-16-le")) // 2


class Slack:
    """docs.slack.dev/reference/methods: chat.postMessage and the two files.*External methods."""

    def __init__(self, web):
        self.posted, self.shared, self.limited = [], [], False
        self.upload_url = f"{web.url}/upload/F1"
        web.routes["/api/chat.postMessage"] = self.authorised(self.post_message)
        web.routes["/api/files.getUploadURLExternal"] = self.authorised(self.get_upload_url)
        web.routes["/api/files.completeUploadExternal"] = self.authorised(self.complete)

    def authorised(self, method):
        def serve(request):
            if request.headers["authorization"] != "Bearer xoxb-good":
                return 200, {"ok": False, "error": "invalid_auth"}
            return method(request)

        return serve

    def post_message(self, request):
        assert request.headers["content-type"] == "application/json; charset=utf-8"
        body = request.json
        if body["channel"] == "#busy" and not self.limited:
            self.limited = True
            return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": 1}
        if body["channel"] == "#missing":
            return 200, {"ok": False, "error": "channel_not_found"}
        if not (body.get("text") or body.get("attachments")):
            return 200, {"ok": False, "error": "no_text"}
        blocks = [block for one in body.get("attachments", ()) for block in one.get("blocks", ())]
        texts = [(150, block["text"]) for block in blocks if block["type"] == "header"]
        texts += [(2000, field) for block in blocks for field in block.get("fields", ())]
        if any(not 1 <= len(one["text"]) <= limit for limit, one in texts):
            return 200, {"ok": False, "error": "invalid_attachments"}
        self.posted.append(body)
        return 200, {"ok": True, "channel": "C123", "ts": "1.2"}

    def get_upload_url(self, request):
        assert request.form == {"filename": "report.txt", "length": "5"}
        return 200, {"ok": True, "upload_url": self.upload_url, "file_id": "F1"}

    def complete(self, request):
        self.shared.append((request.form["channel_id"], json.loads(request.form["files"])))
        return 200, {"ok": True}


def test_slack(sandbox, web, notify):
    slack = Slack(web)
    sandbox.write_file("report.txt", "hello")
    entry = {"id": "bot", "type": "@runnerty-notifier-slack", "token": "xoxb-good"}
    entry |= {"api_url": f"{web.url}/api", "channel": "#config", "bot_name": "Runner"}
    console = notify(
        {"id": "bot", "channel": "#a", "title": "<!here>", "message": "@GV(x)", "color": "danger"},
        {"id": "bot", "channel": "#own", "attachments": [{"fields": [{"value": "@GV(x)"}]}]},
        {"id": "bot", "channel": "#file", "file": "report.txt"},
        {"id": "bot", "channel": "#no-file", "file": "absent.txt"},
        {"id": "bot", "channel": "#busy"},
        {"id": "bot", "channel": "#missing"},
        {"id": "bot", "token": "xoxb-wrong"},
        {"id": "slack", "webhook_url": f"{web.url}/services/T/B/X", "message": "@GV(long) end"},
        notifiers=[entry],
        outside={"x": LOUD, "long": "<" * 30000},
    )
    posted = {body["channel"]: body for body in slack.posted}
    assert sorted(posted) == ["#a", "#busy", "#file", "#no-file", "#own"]
    assert len(slack.posted) == 5
    [attached] = posted["#a"]["attachments"]
    assert (posted["#a"]["text"], posted["#a"]["username"]) == ("<!here>", "Runner")
    assert attached["color"] == "danger"
    for text in (attached["text"], posted["#own"]["attachments"][0]["fields"][0]["value"]):
        assert_quiet(text)
        assert not re.search(r"[<>`]|& | \*bold", text)
    assert posted["#busy"]["text"].startswith("Chain MAIN failed: P: disk full")
    assert web.sent_to("/upload/F1")[0].body == b"hello"
    assert slack.shared == [("C123", [{"id": "F1", "title": "report.txt"}])]
    assert re.fullmatch(r"(&lt;){9998}… end", web.sent_to("/services/T/B/X")[0].json["text"])
    for reason in ("channel_not_found", "invalid_auth", "parts missing: its file: No such file"):
        assert console.count(reason) == 1


def test_slack_blocks_fit_and_a_failed_upload_repeats_no_message(sandbox, web, notify):
    slack, answers = Slack(web), iter([None, (503, "busy"), (200, "OK")])
    web.routes["/upload/F1"] = lambda request: next(answers)
    sandbox.write_file("report.txt", "hello")

    def blocks(text):
        header = {"type": "header", "text": {"type": "plain_text", "text": text}}
        section = {"type": "section", "fields": [{"type": "mrkdwn", "text": text}]}
        return [{"blocks": [header, section]}]

    console = notify(
        {"id": "bot", "channel": "#file", "file": "report.txt"},
        {"id": "bot", "channel": "#long", "attachments": blocks("@GV(long)")},
        {"id": "bot", "channel": "#empty", "attachments": blocks("@GV(none)")},
        notifiers=[
            {"id": "bot", "type": "slack", "token": "xoxb-good", "api_url": f"{web.url}/api"}
        ],
        outside={"long": "x" * 5000, "none": ""},
    )
    posted = {body["channel"]: body for body in slack.posted}
    assert (len(slack.posted), len(web.sent_to("/upload/F1")), len(slack.shared)) == (3, 3, 1)
    header, section = posted["#long"]["attachments"][0]["blocks"]
    assert (len(header["text"]["text"]), len(section["fields"][0]["text"])) == (150, 2000)
    assert posted["#empty"]["text"].startswith("Chain MAIN failed")
    assert console.count("parts missing: its attachments: invalid_attachments") == 1


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("*NIGHTLY_DB_DUMP* on 2030-01-31.", r"*NIGHTLY\_DB\_DUMP* on 2030\-01\-31\."),
        ("https://a.invalid/#/runs/1?a=b (2)", r"https://a\.invalid/\#/runs/1?a\=b \(2\)"),
        ("[run 1.2](https://a.invalid/#/x_y) [3]", r"[run 1\.2](https://a.invalid/#/x_y) \[3\]"),
        ("a | b > c! key ***", r"a \| b \> c\! key \*\*\*"),
        (r"_i_ __u__ ~s~ ||p|| `a.b` \. \\" + "\n>q\n```c++\na-b\n```", None),
    ],
)
def test_markdown_keeps_its_markup_and_has_the_rest_escaped(written, sent):
    assert text_in("MarkdownV2", written) == (sent or written)


def test_telegram(web, notify):
    """core.telegram.org/bots/api: sendMessage, "Making requests" and "Formatting options"."""
    sent, tries = {}, []

    def refuse(code, description, **more):
        return code, {"ok": False, "error_code": code, "description": description, **more}

    def send_message(request):
        body = request.json
        if body["chat_id"] == 5:
            tries.append(request.at)
            if len(tries) == 1:
                return refuse(429, "Too Many Requests", parameters={"retry_after": 2})
        if body["chat_id"] == 6:
            return refuse(403, "Forbidden: bot was blocked by the user")
        if body["chat_id"] == 7:
            return refuse(400, "Bad Request: upgraded", parameters={"migrate_to_chat_id": -1007})
        if not 1 <= units(body["text"]) <= 4096:
            return refuse(400, "Bad Request: message is too long")
        unescaped = re.sub(r"\\.", "", body["text"])
        if body.get("parse_mode") == "MarkdownV2" and (
            re.search(r"[.!()>|\[\]`#-]", unescaped) or unescaped.count("*") % 2
        ):
            return refuse(400, "Bad Request: can't parse entities")
        sent[body["chat_id"]] = body["text"]
        return 200, {"ok": True, "result": {}}

    web.routes["/bot12:AB-c/sendMessage"] = send_message
    entry = {"id": "bot", "type": "telegram", "token": "12:AB-c", "api_url": web.url}
    console = notify(
        {"id": "bot", "chat_id": 1, "message": "@GV(x)"},
        {"id": "bot", "chat_id": 2, "message": "<b>@GV(x)</b>", "parse_mode": "HTML"},
        {"id": "bot", "chat_id": 3, "message": "*@GV(x)*", "parse_mode": "MarkdownV2"},
        {"id": "bot", "chat_id": 4, "message": "@GV(long) @GV(RUN_URL)"},
        {"id": "bot", "chat_id": 5, "parse_mode": "MarkdownV2"},
        {"id": "bot", "chat_id": 6},
        {"id": "bot", "chat_id": 7},
        {"id": "bot", "chat_id": 8, "message": "*a* @GV(RUN_URL)", "parse_mode": "MarkdownV2"},
        {"id": "bot", "chat_id": 9, "message": "*open @GV(error)", "parse_mode": "MarkdownV2"},
        notifiers=[entry],
        outside={"x": LOUD, "long": "🔥" * 3000},
        public_url=LINK,
    )
    assert sorted(sent) == [-1007, 1, 2, 3, 4, 5, 8, 9]
    assert sent[8].startswith(r"*a* https://runner\.example/\#/runs/")
    assert (sent[9], console.count("parts missing: its markup")) == ("*open disk full", 1)
    assert sent[1].replace(INVISIBLE, "") == LOUD
    assert re.findall("<[^>]*>", sent[2]) == ["<b>", "</b>"]
    for chat in (1, 2, 3):
        assert_quiet(sent[chat])
    assert f"🔥… {LINK}" in sent[4]
    assert tries[1] - tries[0] >= 1.99
    assert console.count("bot was blocked") == 1


def test_mattermost(web, notify):
    """developers.mattermost.com/integrate/webhooks/incoming"""
    web.default = (
        400,
        {"id": "web.incoming_webhook.invalid.app_error", "message": "Invalid webhook."},
    )
    web.routes["/hooks/k3y1"] = 200, "ok"
    url = f"{web.url}/hooks/k3y1"
    console = notify(
        {"id": "mattermost", "url": f"{web.url}/", "token": "k3y1", "channel": "sc4ry"},
        {"id": "mattermost", "webhook_url": url, "channel": "text", "message": "**@GV(x)**"},
        {"id": "mattermost", "webhook_url": url, "channel": "code", "message": "```\n@GV(x)\n```"},
        {"id": "mattermost", "webhook_url": url, "channel": "long", "message": "@GV(long)"},
        {"id": "mattermost", "webhook_url": f"{web.url}/hooks/other"},
        outside={"x": LOUD, "long": "x" * 20000},
    )
    posted = {one.json["channel"]: one.json["text"] for one in web.sent_to("/hooks/k3y1")}
    assert posted["sc4ry"].startswith("Chain MAIN failed: P: disk full")
    assert_quiet(posted["text"])
    assert r"\[a\](b) \*bold\* \`x\`" in posted["text"]
    assert (posted["code"].count("`"), posted["code"].count("\\")) == (6, 0)
    assert len(posted["long"]) == 16383
    assert console.count("Invalid webhook.") == 1


def test_apprise_tries_again_only_the_url_that_failed(web, notify):
    answers = iter([(500, "oops"), (200, "ok")])
    web.routes["/flaky"] = lambda request: next(answers)
    base = web.url.replace("http:", "json:")
    console = notify(
        {"id": "apprise", "urls": [f"{base}/well", f"{base}/flaky"], "message": "@GV(x)"},
        {"id": "apprise", "urls": "nonsense://s3cret"},
        {"id": "apprise", "urls": f"{base}/@GV(error)"},
        outside={"x": LOUD},
    )
    assert sorted(request.path for request in web.requests) == ["/flaky", "/flaky", "/well"]
    body = web.sent_to("/well")[0].json
    assert (body["title"], body["type"]) == ("Chain MAIN failed", "failure")
    assert_quiet(body["message"])
    assert "cannot use the nonsense:// URL" in console
    assert "a value from outside" in console
    assert "s3cret" not in console


def test_apprise_cuts_a_message_to_what_the_service_takes(web):
    web.default = lambda request: (200 if len(request.json["text"]) <= 4000 else 400, "")
    parameters = {"urls": f"mmost://127.0.0.1:{web.server_port}/token"}
    parameters["message"] = join([Outside("x" * 5000), " ", LINK])
    asyncio.run(try_notifier(AppriseNotifier, parameters))
    assert web.requests[0].json["text"].endswith(f"x… {LINK}")


@given(st.lists(st.text() | st.text().map(Outside), max_size=5), st.integers(1, 60))
def test_any_text_is_made_to_fit(parts, longest):
    text = join(parts)
    fitted = fit(text, lambda outside, _: outside, longest)
    assert units(fitted) <= longest
    assert fitted == text or units(text) > longest
