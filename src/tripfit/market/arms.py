"""Which arm of an online experiment a visitor belongs to."""

from collections.abc import Mapping

from tripfit.data.vocabulary import stable_key


def assign(visitor: str, arms: Mapping[str, float], experiment: str = "") -> str:
    """The name of the visitor's arm, given each arm's weight.

    The answer is the same in every process and whatever the order of ``arms``. A new ``experiment``
    name deals visitors afresh, so that one test's after-effects do not follow into the next.
    """
    point = stable_key(f"{experiment}\n{visitor}") / 2**63 * sum(arms.values())
    names = sorted(name for name, weight in arms.items() if weight > 0)
    for name in names[:-1]:
        point -= arms[name]
        if point < 0:
            return name
    return names[-1]
