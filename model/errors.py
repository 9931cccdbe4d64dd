"""The one exception that users are meant to read."""


class CassimError(Exception):
    """A problem with the user's data or settings, in one sentence that says what to change."""
