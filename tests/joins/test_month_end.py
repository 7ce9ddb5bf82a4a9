"""The month-end example, run for real."""

import contextlib
import shutil
from pathlib import Path

from support.mail_server import MailServer

EXAMPLE = Path(__file__).parents[2] / "examples/month_end"


def test_the_month_is_closed_and_its_report_is_sent(sandbox):
    shutil.copytree(EXAMPLE, sandbox.path, dirs_exist_ok=True)
    sandbox.run("validate", "--strict", "--no-secrets")
    with contextlib.closing(MailServer()) as server:
        sandbox.env["SMTP_URL"] = f"smtp://127.0.0.1:{server.port}"
        sandbox.env["ANN_PASSWORD"] = "open-sesame"
        sandbox.write_file(
            "config.yaml", sandbox.read("config.yaml").replace("3456", str(sandbox.port))
        )
        daemon = sandbox.start()
        for name in ("bank-20250115.csv", "bank-20250131.csv"):
            sandbox.write_file(f"inbox/{name}", "500")
        for name in ("SALES", "STOCK"):
            sandbox.run("start", name, "--for", "2025-01-31")
        daemon.wait_for_log("Send 2025-01.csv?")
        assert server.received == []
        sandbox.run("approve", sandbox.runs("MONTH_END")[0]["id"])
        (run,) = sandbox.wait_for_runs(1, "MONTH_END")
    assert run["status"] == "success", run["reason"]
    assert len(sandbox.runs("MONTH_END")) == 1
    (sent,) = server.received
    (report,) = sent.mail.iter_attachments()
    assert (sent.mail["subject"], report.get_filename()) == ("Sales of January 2025", "2025-01.csv")
    assert report.get_payload(decode=True).split() == [b"shop,total", b"north,200", b"south,300"]
    assert not (sandbox.path / "locks/month-end").exists()
