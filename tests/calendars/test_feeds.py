import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import chain
from support.calendars import ics


@pytest.fixture
def feed():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_feed_is_refreshed_and_its_last_good_copy_kept(sandbox, feed):
    url = f"http://127.0.0.1:{feed.server_port}/private-token/basic.ics"
    sandbox.write_served(
        chain("MAIN", "true", calendars={"disable": "team"}),
        calendars={"team": {"url": url, "refresh": "1s"}},
    )
    feed.body = login_page = b"<html>Sign in</html>"
    errors = sandbox.run(code=1).stderr  # not 2, after which systemd gives up
    assert "cannot fetch the calendar team: line 1: not an iCalendar file" in errors

    feed.body = ics("DTSTART:29990101")
    daemon = sandbox.start()
    assert sandbox.post("/MAIN").status == 200
    feed.body = ics("SUMMARY:Freeze|DTSTART:20000101|RRULE:FREQ=DAILY")
    sandbox.wait(lambda: sandbox.post("/MAIN").status == 409)
    feed.body = login_page
    daemon.wait_for_log("using the last good copy")
    daemon.stop()

    feed.shutdown()
    feed.server_close()
    restarted = sandbox.start()
    assert sandbox.post("/MAIN").body["reason"] == "blocked by calendar team (Freeze)"
    assert "private-token" not in errors + daemon.log + restarted.log


def test_a_reload_that_failed_on_a_feed_is_tried_again(sandbox, feed):
    sandbox.write()
    daemon, feed.body = sandbox.start(), b"Down for maintenance"
    url = f"http://127.0.0.1:{feed.server_port}/"
    sandbox.write(chain("MAIN", "true", calendars={"disable": "team"}), calendars={"team": url})
    daemon.wait_for_log("cannot fetch the calendar team")
    feed.body = ics("DTSTART:29990101")
    daemon.wait_for_log("reloaded: 1 chain(s)")
