"""config.json and plan.json, checked and merged into frozen dataclasses.

`load` drives one load. `source` reads the files, `schema` checks their shape, and `build` makes the
classes of `model` from them, with the plugins in `registry`. Mistakes gather in `problems`.
`values` and `timetables` answer questions about a loaded project.
"""
