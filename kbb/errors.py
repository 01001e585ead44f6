"""The one error that a user can fix."""


class InputError(ValueError):
    """Input that cannot be answered. `detail` names the field, row or value at fault, and the remedy."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        """So that the error can cross from a helper process."""
        return type(self), (self.code, self.detail)


class LimitError(InputError):
    """Input that is larger than a configured limit allows."""
