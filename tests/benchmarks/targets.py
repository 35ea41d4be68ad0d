"""The speed targets, checked against the figures of one run."""

from collections.abc import Iterator

from .bench import RETINUES
from .workloads import Figures

WIDE = ("fan-100", "team-50x4", "fan-1000")
# The figure, its workloads, the peer, and the largest share of the peer's figure that meets the target.
TARGETS = [
    ("cpu_ms_per_round", (*WIDE, "long-200"), "langgraph", 0.1),
    ("cpu_ms_per_round", WIDE, "agents-sdk", 1 / 2),
    ("overhead_s", WIDE, "langgraph", 1 / 3),
    ("overhead_s", WIDE, "agents-sdk", 1 / 2),
    ("late_gap_ms", ("long-200",), "langgraph", 1 / 3),
    ("all_started_ms", WIDE, "langgraph", 1 / 2),
    ("overhead_s", ("fan-3",), "langgraph", 1),
    ("wake_ms", ("fan-3", "fan-100"), "langgraph", 2),
    ("peak_mb", ("fan-1000",), "langgraph", 1),
]
# A figure and workload of Retinue's, another of its own, and the most that the first may be of the second.
GROWTH = [
    (("cpu_ms_per_round", "fan-1000"), ("cpu_ms_per_round", "fan-100"), 1.25),
    (("cpu_ms_at_last_round", "long-2000"), ("cpu_ms_at_round_200", "long-2000"), 1.2),
]


def verdicts(results: dict[tuple[str, str], Figures]) -> Iterator[str]:
    """A Markdown row for each target whose systems were both measured."""

    def row(figure: str, workload: str, against: str, most: float, shares: list[float | None]) -> str:
        cells = ["" if n is None else f"{n:.2f}" if n <= most else f"**{n:.2f}, missed**" for n in shares]
        return f"| `{figure}` | {workload} | {against} | {most:.2f} | {' | '.join(cells)} |"

    def share(ours: tuple[str, str, str], theirs: tuple[str, str, str]) -> float | None:
        """Each is a figure, a workload and a system."""
        top, bottom = (results.get(key[1:], {}).get(key[0]) for key in (ours, theirs))
        return top / bottom if top and bottom else None

    yield f"| Figure | Workload | As a share of | At most | {' | '.join(RETINUES)} |"
    yield "| --- " * (4 + len(RETINUES)) + "|"
    for figure, workloads, peer, most in TARGETS:
        for workload in workloads:
            shares = [share((figure, workload, name), (figure, workload, peer)) for name in RETINUES]
            if any(shares):
                yield row(figure, workload, peer, most, shares)
    for larger, smaller, most in GROWTH:
        if any(shares := [share((*larger, name), (*smaller, name)) for name in RETINUES]):
            yield row(*larger, "its own `{}` in {}".format(*smaller), most, shares)
