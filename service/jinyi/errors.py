"""The errors that jinyi raises on purpose. Each carries its HTTP status and a stable code."""


class JinyiError(Exception):
    """A failure whose message is written for the user."""

    status = 500
    code = "internal_error"

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.field = field


class InputError(JinyiError, ValueError):
    """A text, option or request that cannot be used."""

    status = 422
    code = "invalid_input"


class TableError(InputError):
    """A file of pairs, questions or vectors that cannot be read."""

    code = "invalid_file"


class TooLargeError(InputError):
    """Input past a stated limit."""

    status = 413
    code = "too_large"


class NotFoundError(JinyiError, LookupError):
    """A model, FAQ or entry that does not exist."""

    status = 404
    code = "not_found"


class UnauthorizedError(JinyiError):
    """The API key is missing or wrong."""

    status = 401
    code = "unauthorized"


class ForbiddenError(JinyiError):
    """A private route, asked for from where it does not answer."""

    status = 403
    code = "forbidden"


class SlowClientError(JinyiError):
    """The request's body did not arrive in time."""

    status = 408
    code = "timeout"


class ClientGoneError(JinyiError):
    """The client hung up. Nobody reads this reply; its status, nginx's, is for the metrics."""

    status = 499
    code = "client_gone"


class BundleError(JinyiError):
    """A model folder that is missing, damaged or gives wrong scores."""

    code = "invalid_bundle"


class EngineError(JinyiError):
    """The inference runtime cannot start or has failed."""

    status = 503
    code = "engine_failed"


class NotReadyError(JinyiError):
    """The service is still starting."""

    status = 503
    code = "not_ready"


class OverloadedError(JinyiError):
    """The queue is full; the same request may succeed shortly."""

    status = 429
    code = "overloaded"


class TruncationWarning(UserWarning):
    """A text was longer than the model's window, and only its start was read."""
