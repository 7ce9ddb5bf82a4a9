"""Short spellings for scheduled chains and .ics files."""

from support.building import chain


def scheduled(id, rule, *commands, trigger=None, **keys):
    triggers = [{"id": "schedule", "schedule_interval": rule, **(trigger or {})}]
    return chain(id, *(commands or ["true"]), triggers=triggers, **keys)


def ics(*events):
    """Each event is its properties, with `|` between them."""
    lines = (line for one in events for line in f"BEGIN:VEVENT|{one}|END:VEVENT".split("|"))
    return "\r\n".join(("BEGIN:VCALENDAR", *lines, "END:VCALENDAR", "")).encode()
