"""Text that arrives in pieces."""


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
            text = "".join(self._pieces)
            if not text.isascii():  # a server may send the halves of a surrogate pair as two tokens
                text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
            self._pieces = [text]
        return self._pieces[0] if self._pieces else ""
