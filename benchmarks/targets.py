"""What AmazeGraph must reach."""

from dataclasses import dataclass

SUBJECT = "amazegraph"
FLOOR = "redis"


@dataclass(frozen=True)
class Target:
    limit: float
    at_least: bool = False
    relative: bool = False
    """Whether the limit is on the subject's time over the floor's, rather than on its figure."""

    def is_met(self, value: float) -> bool:
        return value >= self.limit if self.at_least else value <= self.limit


TARGETS = {
    "hop": Target(1.6, relative=True),
    "load": Target(1.2, relative=True),
    "fan-out": Target(1.2, relative=True),
    "connections": Target(20),
    "token-latency": Target(5),
    "token-rate": Target(10_000, at_least=True),
}
