class StoreError(Exception):
    """The store cannot be used. The message is for the operator and holds no secret."""


class StoreDown(StoreError):
    """The store cannot be used just now. It is tried again in the background."""
