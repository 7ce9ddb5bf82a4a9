"""The JSON Schema of a chain's `parameters`, each of which is a JSON Schema itself."""

from runner.sdk import schema as s

KEYWORDS_BY_TYPE = {
    "string": ("pattern", "format", "minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "array": (
        *("items", "prefixItems", "minItems", "maxItems", "uniqueItems"),
        *("contains", "minContains", "maxContains", "unevaluatedItems"),
    ),
    "object": (
        *("properties", "required", "additionalProperties", "patternProperties", "propertyNames"),
        *("minProperties", "maxProperties", "dependentRequired", "dependentSchemas"),
        "unevaluatedProperties",
    ),
}
"""Keywords that judge one type of value, and let every other type pass."""

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")

_OTHER_KEYWORDS = (
    *("const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("$ref", "$defs", "$comment", "examples", "deprecated"),
)
_FORMATS = (
    *("date", "date-time", "time", "duration", "email", "idn-email", "hostname", "idn-hostname"),
    *("ipv4", "ipv6", "uri", "uri-reference", "uri-template", "iri", "iri-reference", "uuid"),
    *("regex", "json-pointer", "relative-json-pointer"),
)

_PARAMETER = s.record(
    {
        **{name: {} for names in (*KEYWORDS_BY_TYPE.values(), _OTHER_KEYWORDS) for name in names},
        "type": {**s.texts("Text is converted to it."), "examples": list(TYPES)},
        "enum": s.array(description="The values that it may have.", minItems=1),
        "format": s.choice(_FORMATS),
        "default": s.anything("Makes it optional. It may hold expressions."),
        "secret": s.boolean("Mask its value wherever it would be shown."),
        "title": s.text("Its label in the form."),
        "description": s.text(),
    },
    "A JSON Schema.",
)

PARAMETERS = s.mapping(_PARAMETER, "The values that a run is started with, by name.")
