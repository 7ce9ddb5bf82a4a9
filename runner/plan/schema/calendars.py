"""The JSON Schema of the config's calendar settings."""

from runner.sdk import schema as s

DEFAULT_REFRESH = "6h"

_FILTER = {
    "summary": s.texts("Its title contains this, in any case."),
    "description": s.texts("Its description contains this, in any case."),
    "category": s.texts("It has this category, in any case."),
}
_CALENDAR = s.record(
    {
        "path": s.text("An .ics file. Default: the one of this name in `calendarsPath`."),
        "url": s.text("An http, https or webcal address."),
        "refresh": s.duration(f"How often a URL is fetched. Default: {DEFAULT_REFRESH}."),
        "include": s.record(_FILTER, "Count only events that match any of these."),
        "exclude": s.record(_FILTER, "Leave out events that match any of these."),
    }
)
CALENDAR_SETTINGS = {
    "calendarsPath": s.text("A folder of .ics files, each a calendar named after the file."),
    "calendarsFolder": s.text("Same as `calendarsPath`."),
    "calendars": s.mapping(
        {**_CALENDAR, "type": ["string", "object"]}, "More calendars: a path, a URL or an object."
    ),
}
