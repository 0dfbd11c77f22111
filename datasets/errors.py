"""The one error type for a user's mistakes."""


class UserError(Exception):
    """A problem that the user can fix. The message names the file, the cause and the next step."""
