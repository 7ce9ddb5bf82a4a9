"""Short spellings for plans."""


def process(id, executor, parameters=None, **keys):
    return {"id": id, "exec": {"id": executor, **(parameters or {})}, **keys}


def shell(id, command, **keys):
    return process(id, "shell", {"command": command}, **keys)


def chain(id, *processes, **keys):
    """A string stands for a shell process, named P1, P2... by its position."""
    listed = [
        shell(f"P{number}", one) if isinstance(one, str) else one
        for number, one in enumerate(processes, 1)
    ]
    return {"id": id, "processes": listed, **keys}
