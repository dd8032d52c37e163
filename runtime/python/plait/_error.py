"""The one exception that Plait raises."""

# In the order of the C++ enumeration, from 1.
CODES = (
    "invalid_argument",
    "not_found",
    "invalid_model",
    "unsupported",
    "out_of_memory",
    "queue_full",
    "cancelled",
    "unavailable",
    "internal",
)


class Error(Exception):
    """Every error that Plait raises. The message names the cause.

    `code` is the kind: "invalid_argument", "not_found", "invalid_model", "unsupported",
    "out_of_memory", "queue_full", "cancelled", "unavailable" or "internal". Later releases may add
    codes.
    """

    __module__ = "plait"

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__(message)
        self.code = code


class RequestError(Error):
    """With what the server's text routes report besides: a field, and a reason for programs."""

    def __init__(
        self, message: str, code: str = "invalid_argument", field: str = "", reason: str = ""
    ) -> None:
        super().__init__(message, code)
        self.field, self.reason = field, reason


def too_long(message: str) -> Error:
    return RequestError(message, reason="context_length_exceeded")
