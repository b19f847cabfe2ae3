"""The error that users are meant to read."""


class GalpipeError(Exception):
    """A fault in the input or the environment. Its message names the file, the cause and the remedy."""


def explain(error: BaseException) -> str:
    """Any error as one message for users."""
    if isinstance(error, GalpipeError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path, its permissions and the free space."
    return f"{type(error).__name__}: {error}"
