"""How far this machine's clock is from Redis's, by which the run log tells the time."""

import time

import redis

_TOLERANCE = 0.01


class Clock:
    def __init__(self) -> None:
        self.offset: float | None = None
        """The seconds to add to `time.time()`. None until Redis has told its time."""

    def compare(self, theirs: float, asked_at: float) -> None:
        """Redis read its clock at some moment since `asked_at`, so a slow reply proves little."""
        least, most = theirs - time.time(), theirs - asked_at
        self.offset = self.offset or 0
        if not least - _TOLERANCE <= self.offset <= most + _TOLERANCE:
            self.offset = (least + most) / 2


def now(client: redis.Redis) -> float:
    seconds, microseconds = client.time()
    return seconds + microseconds / 1e6
