"""From each model's value for each traveller or list to means, intervals and paired differences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Longs
from tripfit.evaluation.results import Scored, Slice
from tripfit.metrics import Bootstrap

#: Model → metric → a value for each traveller or list.
type Values = Mapping[str, Mapping[str, Doubles]]
type Groups = Mapping[str, Bools]


@dataclass(frozen=True)
class Scoreboard:
    """Every figure comes from the same resamples, so every difference is paired."""

    bootstrap: Bootstrap
    baselines: Sequence[str]
    lead: str

    def score(self, values: Values, where: Bools | bool = True) -> dict[str, Scored]:
        """Each model's means, and each contender's difference from each baseline."""
        return {name: self._score(name, values, where) for name in values}

    def slices(self, by: str, groups: Groups, values: Values) -> Iterator[Slice]:
        """The lead metric in each group. A grouping that tells no one apart gives nothing."""
        groups = {name: members for name, members in groups.items() if members.any()}
        if len(groups) > 1:
            for name, members in groups.items():
                yield self.slice(by, name, members, values)

    def slice(self, by: str, name: str, members: Bools, values: Values) -> Slice:
        """The lead metric in one group."""
        lead = {model: {self.lead: own[self.lead]} for model, own in values.items()}
        return Slice(by=by, name=name, count=int(members.sum()), models=self.score(lead, members))

    def _score(self, name: str, values: Values, where: Bools | bool) -> Scored:
        own = values[name]
        baselines = [] if name in self.baselines else [b for b in self.baselines if b in values]
        return Scored(
            metrics={metric: self.bootstrap.mean(own[metric], where) for metric in own},
            differences={
                baseline: {
                    metric: self.bootstrap.difference(own[metric], values[baseline][metric], where)
                    for metric in own
                }
                for baseline in baselines
            },
        )


def bands(counts: Longs, starts: Sequence[int], noun: str) -> dict[str, Bools]:
    """Group counts into bands that begin at ``starts``, named like "2–4 earlier bookings"."""
    groups = {}
    for low, stop in pairwise([*starts, np.inf]):
        span = f"{low}+" if stop == np.inf else f"{low}–{stop - 1}" if stop > low + 1 else f"{low}"
        name = f"{'no' if span == '0' else span} {noun}{'' if span == '1' else 's'}"
        groups[name] = (counts >= low) & (counts < stop)
    return groups


def defined_mean(values: Doubles) -> float:
    """The mean of the values that are not NaN; NaN if there is none."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
