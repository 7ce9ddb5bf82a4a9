"""Splitting a `multipart/form-data` body into its parts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from python_multipart.multipart import MultipartParser, parse_options_header


@dataclass(slots=True)
class Part:
    """One field or file of a form."""

    headers: dict[str, bytes] = field(default_factory=dict)
    data: bytearray = field(default_factory=bytearray)

    @property
    def name(self) -> str:
        _, options = parse_options_header(self.headers.get("content-disposition"))
        if b"name" not in options:
            raise ValueError("a part has no name")
        return options[b"name"].decode()

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", b"").decode("latin-1")


def split(body: bytes, content_type: str, max_parts: int) -> list[Part]:
    """Return the parts. Raises `ValueError` if the body is malformed or cut short."""
    parts, name, value, is_whole = list[Part](), bytearray(), bytearray(), False

    def begin_part() -> None:
        if len(parts) == max_parts:
            raise ValueError(f"it has more than {max_parts} fields")
        parts.append(Part())

    def end_header() -> None:
        parts[-1].headers[name.decode("latin-1").lower()] = bytes(value)
        name.clear()
        value.clear()

    def end() -> None:
        nonlocal is_whole
        is_whole = True

    def adding_to(target: Callable[[], bytearray]) -> Callable[[bytes, int, int], None]:
        return lambda data, start, stop: target().extend(data[start:stop])

    boundary = parse_options_header(content_type)[1].get(b"boundary")
    if not boundary:
        raise ValueError("its Content-Type names no boundary")
    parser = MultipartParser(
        boundary,
        {
            "on_part_begin": begin_part,
            "on_header_field": adding_to(lambda: name),
            "on_header_value": adding_to(lambda: value),
            "on_header_end": end_header,
            "on_part_data": adding_to(lambda: parts[-1].data),
            "on_end": end,
        },
    )
    parser.write(body)
    if not is_whole:
        raise ValueError("it ends before its last boundary")
    return parts
