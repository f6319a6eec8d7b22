"""The one exception for a user's mistakes."""


class FovealError(ValueError):
    """Bad input or settings. The message names the file and the cause, and is all that the command line prints."""
