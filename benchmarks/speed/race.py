"""Throughput, in photos a second. Contenders take turns, so machine noise hits all alike."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.measures import median_and_range
from benchmarks.speed.contenders import Contender
from camn_service.cli.console import ConsoleReporter


@dataclass
class Race:
    rates: dict[Contender, list[float]] = field(default_factory=lambda: defaultdict(list))
    """Photos a second, for each round."""
    maps: dict[Contender, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    """The label map as a PNG, for each photo."""

    def rate(self, contender: Contender) -> float:
        """Return the median throughput over the rounds."""
        return statistics.median(self.rates[contender])

    def best_peer(self) -> Contender:
        return max((each for each in self.rates if each.is_peer), key=self.rate)

    def against(self, contender: Contender, rival: Contender) -> str:
        """The median of the rounds' ratios, and their range."""
        pairs = zip(self.rates[contender], self.rates[rival], strict=True)
        return median_and_range([own / other for own, other in pairs])


def race(everyone: Sequence[Contender], photos: Sequence[bytes], clients: int, rounds: int) -> Race:
    """Each round has photos of its own, and reverses the order of the one before."""
    result = Race()
    share = -(-len(photos) // rounds)
    starts = range(0, len(photos), share)
    for number, start in enumerate(ConsoleReporter().track(starts, f"Clients {clients}, round")):
        for contender in everyone[:: -1 if number % 2 else 1]:
            rate, maps = contender.rate(photos[start : start + share], clients)
            result.rates[contender].append(rate)
            result.maps[contender] += maps
    return result
