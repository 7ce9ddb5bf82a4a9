"""The function that a Python step calls. It imports nothing, since its start is what is timed."""


def mark(tag: object) -> None:
    with open("marks", "wb", buffering=0) as marks:
        marks.write(f"{tag}\n".encode())
