"""The formula language: trees, operators, parsing, units and variation."""
