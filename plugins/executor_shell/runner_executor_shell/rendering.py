"""Outside values reach the shell in variables, so it never reads them as code."""

from runner.sdk import Outside, pieces

_REFERENCES = {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}


def render(command: str) -> tuple[str, dict[str, str]]:
    """The script, and the variables that it refers to."""
    script = quote = ""
    variables: dict[str, str] = {}
    for piece in pieces(command):
        if isinstance(piece, Outside):
            name = f"RUNNER_VALUE_{len(variables) + 1}"
            variables[name] = piece.verbatim
            script += _REFERENCES[quote] % name
            continue
        script += piece
        escaped = False
        for character in piece:
            if not escaped and character in "'\"" and quote in ("", character):
                quote = "" if quote else character
            escaped = not escaped and character == "\\" and quote != "'"
    return script, variables
