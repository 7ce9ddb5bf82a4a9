"""From checked documents to the frozen dataclasses of `plan.model`."""
