"""Which days `@BUSINESSDAY` counts."""

from support import chain
from support.calendars import ics

HOLIDAY = "DTSTART;VALUE=DATE:20300108"
CALENDARS = {
    "holidays": ics(HOLIDAY),
    "shutdown": ics("DTSTART;VALUE=DATE:20300108|DURATION:P20D"),
    "no_fridays": ics("DTSTART;VALUE=DATE:20200103|RRULE:FREQ=WEEKLY"),
    "gulf": ics("DTSTART;VALUE=DATE:20200103|RRULE:FREQ=WEEKLY;BYDAY=FR,SA"),
}


def test_weekends_count_only_if_the_calendars_define_the_week(sandbox, clock):
    steps = "echo @GV(CHAIN_ID) @BUSINESSDAY(-1, 'ddd D') @BUSINESSDAY(1, 'ddd D') >> out.txt"
    for name, content in CALENDARS.items():
        sandbox.write_file(f"calendars/{name}.ics", content)
    sandbox.write(*(chain(name, steps, calendars={"disable": name}) for name in CALENDARS))
    clock.set("2030-01-07T09:00Z")  # a Monday
    sandbox.force(",".join(CALENDARS))
    assert sorted(sandbox.lines()) == [
        "gulf Sun 6 Tue 8",
        "holidays Fri 4 Wed 9",
        "no_fridays Thu 3 Tue 8",
        "shutdown Fri 4 Mon 28",
    ]
