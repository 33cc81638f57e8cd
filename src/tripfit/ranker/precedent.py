"""The order shown, where a ranker chose it, as the prior of the next score.

That order holds what the earlier ranker had learned, and it speaks of every row, where a click
speaks of one. So a small log's score is drawn towards it, and not only towards zero:

    score = (1 − weight) × the clicks' own score + weight × trust × the old order's score

Clicks decide both numbers. ``trust`` is the merit that the old score proves to hold once position
is taken out: none, if it was no better than chance. ``1 − weight`` is the share of the new score's
departures from the old that comes true for held-out visitors.
"""

from dataclasses import dataclass, replace

import numpy as np

from tripfit.ranker.additive import Additive, Design
from tripfit.ranker.examination import CENTRE, FLAT, PRECISION, position_terms
from tripfit.ranker.imitation import ShownOrder
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.logit import Choices, fit_choices

#: With fewer lists in a ranker's order than this, taught or held out, it is not followed.
MIN_RANKED = 20
#: The old order never has more weight than this, nor counts as more than so many new lists.
MAX_WEIGHT, MAX_LISTS = 0.7, 10_000
#: Before any data half of the departures come true, give or take 0.2.
USUAL_SHARE, SHARE_PRECISION = 0.5, 0.2**-2
#: Imitation starts from the clicks' own score, so it needs few rounds.
ROUNDS = 2


@dataclass(frozen=True)
class Precedent:
    """The old order's score, times its trust, and how far it is followed."""

    score: Additive
    weight: float = 0.0

    @classmethod
    def fit(
        cls, lessons: Lessons, design: Design, choices: Choices, own: Additive
    ) -> Precedent | None:
        """On the lines of ``design``, for which the clicks alone give ``own``; or none."""
        if lessons.ranked.sum() < MIN_RANKED:
            return None
        guess = own.predict(lessons.features)
        weights = ShownOrder(lessons, lessons.ranked).imitate(design.terms, guess, ROUNDS)
        scores = design.additive(weights).predict(lessons.features).astype(np.float32)
        (trust,) = fit_choices(scores[:, None], choices, np.zeros(1), np.ones(1))
        return cls(design.additive(trust * weights)) if trust > 0 else None

    def due_weight(self, held_out: Lessons, own: Additive, lists: int) -> float:
        """The weight that suits these unseen lists, in a log of ``lists`` instructive ones.

        Position is fitted afresh, so that an error in the examination curve does not count.
        """
        if held_out.ranked.sum() < MIN_RANKED:
            return 0.0
        old, new = self.score.predict(held_out.features), own.predict(held_out.features)
        terms = np.column_stack([position_terms(held_out.positions), old, new - old])
        gains = held_out.gains() * np.repeat(held_out.ranked, held_out.lengths)
        gains *= gains.sum() / np.square(gains).sum()  # a gain of 4 is not four pieces of evidence
        share = fit_choices(
            terms.astype(np.float32),
            Choices(held_out.lengths, gains, held_out.log_exposure(FLAT)),
            np.append(CENTRE, [1.0, USUAL_SHARE]),
            np.append(PRECISION, [1.0, SHARE_PRECISION]),
        )[-1]
        most = min(MAX_WEIGHT, MAX_LISTS / (MAX_LISTS + lists))
        return float(np.clip(1 - share, 0, most))

    def mixed(self, own: Additive) -> Additive:
        """The weighted mean of the two scores, which have the same knots."""
        old, weight = self.score, self.weight
        return Additive(
            knots=own.knots,
            slopes=(1 - weight) * own.slopes + weight * old.slopes,
            missing=(1 - weight) * own.missing + weight * old.missing,
        )

    def taught(self, lessons: Lessons, choices: Choices) -> Choices:
        """The same prior for trees: beside each list's gains, those that its order foretold."""
        old = ShownOrder(lessons, lessons.ranked).deal(self.score.predict(lessons.features))
        foretold = choices.expected(choices.shares(old))
        return replace(choices, gains=choices.gains + self.weight / (1 - self.weight) * foretold)
