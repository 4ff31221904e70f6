"""Durations in bounded memory, however many there are."""

import math
from collections import Counter

_RATIO = 1.02
_SHORTEST = 1e-4


class Durations:
    """Quantiles are right to within 2%, and the longest is exact."""

    def __init__(self) -> None:
        self.longest = 0.0
        self._buckets: Counter[int] = Counter()

    def __len__(self) -> int:
        return self._buckets.total()

    def __str__(self) -> str:
        if not self:
            return "none"
        median, most = self._quantile(0.5), self._quantile(0.99)
        return f"median {median:.2f} s, 99% {most:.2f} s, longest {self.longest:.2f} s"

    def add(self, seconds: float) -> None:
        self.longest = max(self.longest, seconds)
        self._buckets[math.ceil(math.log(max(seconds, _SHORTEST), _RATIO))] += 1

    def _quantile(self, share: float) -> float:
        left = share * len(self)
        for bucket, count in sorted(self._buckets.items()):
            if (left := left - count) <= 0:
                return min(_RATIO**bucket, self.longest)
        return self.longest
