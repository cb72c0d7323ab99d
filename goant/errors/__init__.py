"""Errors that a user can correct. The command line exits with status 2; REST responds with 4xx."""


class GoAntError(Exception):
    """The base class. The message states the cause and, if there is one, the remedy."""


class FormulaError(GoAntError):
    """A formula cannot be parsed, or references a column that the data lacks."""


class DataError(GoAntError):
    """The market data cannot be read, or fails the audit."""


class SettingsError(GoAntError):
    """A setting is unknown, out of range or inconsistent with another."""


class RunError(GoAntError):
    """A run directory is missing, locked, corrupt or in the wrong state for the operation."""


class OutputError(GoAntError):
    """An output file cannot be written."""


class DataChangedError(RunError):
    """The development data differs from the data that the run read."""
