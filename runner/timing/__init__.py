"""Calendars, zones and durations. Pure: time is always an argument, in epoch seconds."""
