"""The errors that users see. Each message names the cause and the remedy; anything else raised is a bug."""


class PicmillError(Exception):
    exit_code = 1


class UserError(PicmillError):
    """A mistake in the command, the recipe or the files. Trying again cannot help."""

    exit_code = 2


class RunError(PicmillError):
    """A run that failed for a reason outside the user's input."""


class Incomplete(RunError):
    """Too many pictures are missing, for reasons that may pass. What arrived is stored."""


class StoreChanged(RunError):
    """A stored object that a run counted on is gone or damaged. Planning the work again gets past it."""
