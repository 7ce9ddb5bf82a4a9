"""The JSON Schemas of the config and the plan, and checking against them."""
