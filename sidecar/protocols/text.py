"""Text that arrives in pieces."""

from sidecar.jsonio import join_pieces


class Text:
    __slots__ = ("_pieces", "size")

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self.size = 0

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self.size += len(piece)

    def __bool__(self) -> bool:
        return self.size > 0

    def __str__(self) -> str:
        if len(self._pieces) > 1:
            self._pieces = [join_pieces(self._pieces)]
        return self._pieces[0] if self._pieces else ""
