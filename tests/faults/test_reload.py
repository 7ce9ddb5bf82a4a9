import json
import signal
import socket
import threading

from support import chain, free_port, shell


def plan_saying(word):
    trigger = {"id": "server", "server": {"id": "web", "path": "a"}}
    return json.dumps({"chains": [chain("a", f"echo {word} >> out.txt", triggers=[trigger])]})


def said(sandbox):
    count = len(sandbox.runs())
    assert sandbox.post("/a").status == 200
    sandbox.wait_for_runs(count + 1)
    return sandbox.lines()[-1]


def test_every_way_of_saving_applies_and_a_bad_file_keeps_the_last_good_plan(sandbox):
    sandbox.write_served(chain("a", "true"))
    daemon, plan = sandbox.start(), sandbox.path / "plan.json"

    def reloaded_by(save):
        count = daemon.log.count("reloaded")
        save()
        daemon.wait_for_log("reloaded", count + 1)

    reloaded_by(lambda: plan.write_text(plan_saying("in place")))
    assert said(sandbox) == "in place"
    reloaded_by(lambda: sandbox.write_file("plan.json", plan_saying("renamed")))
    assert said(sandbox) == "renamed"
    reloaded_by(lambda: plan.write_text('{"chains": [\n,'))
    assert "plan.json:2: error" in daemon.log
    assert said(sandbox) == "renamed"
    reloaded_by(plan.unlink)
    assert said(sandbox) == "renamed"
    reloaded_by(lambda: plan.write_text(plan_saying("made again")))
    reloaded_by(lambda: daemon.signal(signal.SIGHUP))
    assert said(sandbox) == "made again"


def test_a_symlink_swap_as_kubernetes_does_it_reloads(sandbox):
    sandbox.write_served()

    def publish(version):
        sandbox.write_file(f"mount/..{version}/plan.json", plan_saying(version))
        (sandbox.path / "mount/..data_tmp").symlink_to(f"..{version}")
        (sandbox.path / "mount/..data_tmp").replace(sandbox.path / "mount/..data")

    publish("one")
    (sandbox.path / "mount/plan.json").symlink_to("..data/plan.json")
    sandbox.start("--plan", "mount/plan.json")
    for version in ("two", "three"):
        publish(version)
        sandbox.wait(lambda version=version: said(sandbox) == version)


def test_accepted_runs_keep_their_definition_across_a_reload_and_a_restart(on_any_store):
    project = on_any_store

    def version(word):
        wait = shell("WAIT", "until [ -e go ]; do sleep 0.01; done")
        return chain("a", wait, shell("SAY", f"echo {word} >> out.txt", depends_process="WAIT"))

    project.write_served(version("old"))
    daemon = project.start()
    project.post("/a")
    project.post("/a")
    project.write_served(version("new"))
    daemon.wait_for_log("reloaded")
    project.post("/a")
    daemon.signal()
    daemon.wait_for_log("stopping once")
    project.write_file("go", "")
    daemon.wait()
    project.write()
    project.start()
    project.wait_for_runs(3)
    assert project.lines() == ["old", "old", "new"]


def test_no_request_is_dropped_during_reloads(sandbox):
    sandbox.write_served(chain("a", "true"))
    daemon, statuses, is_over = sandbox.start(), [], threading.Event()

    def send():
        while not is_over.wait(0.002):
            try:
                statuses.append(sandbox.post("/a").status)
            except OSError as error:
                statuses.append(error)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        for number in range(1, 5):
            sandbox.write_file("plan.json", plan_saying(number))
            daemon.wait_for_log("reloaded", number)
    finally:
        is_over.set()
        sender.join()
    assert set(statuses) == {200}
    assert len(sandbox.runs()) == len(statuses)


def test_a_server_moves_to_another_port_unless_that_is_taken(sandbox):
    sandbox.write_served(chain("a", "true"))
    daemon, old_port, new_port = sandbox.start(), sandbox.port, free_port()
    with socket.create_server(("127.0.0.1", new_port)):
        sandbox.write_served(chain("a", "true"), server={"port": new_port})
        daemon.wait_for_log("is in use")
        assert sandbox.post("/a").status == 200
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded: ")
    assert sandbox.post("/a", port=new_port).status == 200
    socket.create_server(("127.0.0.1", old_port)).close()
    sandbox.write_served(chain("a", "true"), server={"port": new_port, "apikey": "sesame"})
    daemon.wait_for_log("reloaded: ", 2)
    assert sandbox.post("/a", port=new_port).status == 401
