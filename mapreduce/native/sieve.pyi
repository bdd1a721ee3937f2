from collections.abc import Iterable, Sequence

class Sieve:
    def __init__(
        self, bounds: Iterable[tuple[str, Sequence[tuple[bytes, bytes]]]], complete: bool
    ) -> None: ...
    def sift(self, data: bytes) -> tuple[bytes, bool]: ...
