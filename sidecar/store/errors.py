class StoreError(Exception):
    """The store cannot be used. The message is for the operator and holds no secret."""


class StoreDown(StoreError):
    """The store cannot be used just now. It is tried again in the background."""


class InvalidEdit(Exception):
    """An edit was refused whole. `problems` maps each dotted key to what is wrong with it."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(f"{key}: {message}" for key, message in problems.items()))
        self.problems = problems
