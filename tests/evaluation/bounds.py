"""A Hypothesis strategy for settings at the limits that their model accepts."""

import math
import sys

from hypothesis import strategies as st


def list_boundary_values(schema):
    """Return the choices of a JSON schema, or its smallest and largest accepted numbers."""
    if "anyOf" in schema:
        return [value for option in schema["anyOf"] for value in list_boundary_values(option)]
    if "enum" in schema:
        return schema["enum"]
    if schema["type"] == "array":
        return [(), tuple(list_boundary_values(schema["items"]))]
    if schema["type"] == "null":
        return [None]
    if schema.get("format") == "date":
        return ["0001-01-01", "9999-12-31"]
    if schema.get("format") == "date-time":
        return ["0001-01-01T00:01+14:00", "9999-12-31T23:59-12:00", "9999-12-31T23:59"]
    if schema["type"] == "integer":
        return [schema["minimum"], schema.get("maximum", 2**63 - 1)]
    lower = schema.get("minimum", math.nextafter(schema.get("exclusiveMinimum", 0), math.inf))
    return [lower, schema.get("maximum", sys.float_info.max)]


def sample_boundary_settings(model, *names):
    """Return a strategy for dictionaries that set any of `names` to a boundary value."""
    properties = model.model_json_schema()["properties"]
    values = {name: st.sampled_from(list_boundary_values(properties[name])) for name in names}
    return st.fixed_dictionaries({}, optional=values)
