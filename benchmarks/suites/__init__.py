"""The suites. A new one is a `run` function and a row of `SUITES`."""

import pkgutil
from dataclasses import dataclass

from benchmarks.settings import Settings


@dataclass(frozen=True)
class Suite:
    function: str  # By name, so that only the suite that runs is imported.
    orders: int = 1_000_000
    repeat: int = 3

    def run(self, settings: Settings) -> None:
        pkgutil.resolve_name(f"{__name__}.{self.function}")(settings)


SUITES = {
    "peers": Suite("peers:run"),
    "styles": Suite("styles:run"),
    "engine": Suite("engine:run"),
    "store": Suite("store:run"),
    "incremental": Suite("incremental:run", orders=10_000_000),
    "growth": Suite("growth:run", repeat=2),
    "memory": Suite("memory:run", orders=10_000_000, repeat=1),
    "server": Suite("server:run"),
}
