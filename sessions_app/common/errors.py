SERVER_FAULT_DETAIL = "The server failed at this. Its log has the cause."


class Rejected(Exception):
    """An action refused before it changed anything. The message is for the user."""

    status = 422


class Forbidden(Rejected):
    status = 403


class NotFound(Rejected):
    status = 404


class Conflict(Rejected):
    status = 409


class TooLarge(Rejected):
    status = 413


class TooMany(Rejected):
    status = 429


class ToolError(Exception):
    """A call refused before it changed anything. The message tells the model why, and what to do."""


class Superseded(Exception):
    """The run's claim is gone, so it may write nothing more."""
