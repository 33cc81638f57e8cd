"""A comparison's result in words. A difference counts only if its interval excludes zero."""

from collections.abc import Iterator, Sequence

from tripfit.evaluation.results import POPULAR, SHOWN, Comparison, Finding, Slice
from tripfit.metrics import Interval

#: With fewer travellers or lists than this, a bootstrap interval is too narrow to trust.
FEWEST = 30
BASELINES = {POPULAR: "popularity", SHOWN: "the order shown"}
METRIC_NAMES = {
    "recall": "Recall",
    "precision": "Precision",
    "log_loss": "Log loss",
    "over_budget": "Over budget",
}


def findings(comparison: Comparison) -> list[Finding]:
    """What is wrong with the test, whether the model wins, for whom, and its budgets."""
    found = list(_leaks(comparison))
    if not comparison.contenders:
        return [*found, Finding("Only baselines were measured.", "Name a model with --model.")]
    if comparison.evaluated < FEWEST:
        return [
            *found,
            Finding(
                f"Too few {comparison.unit} were tested for a verdict.",
                f"An interval needs at least {FEWEST}, and the test has {comparison.evaluated}.",
            ),
        ]
    if not any(scored.metrics[comparison.lead].value for scored in comparison.models.values()):
        cause = "Check that the test rows have outcomes, on items that can be recommended."
        return [*found, Finding("Every model scored zero, so there is no verdict.", cause, "bad")]
    for baseline in comparison.baselines:
        found.append(_duel(comparison, baseline))
    return [*found, *_groups(comparison), *_others(comparison), *_budget(comparison)]


def metric_name(metric: str) -> str:
    """``ndcg@10`` as a reader writes it."""
    name, at, k = metric.partition("@")
    return METRIC_NAMES.get(name, name.upper() if len(name) <= 4 else name.capitalize()) + at + k


def sign(difference: Interval, count: int) -> int:
    """1 for a clear win, -1 for a clear loss, otherwise 0."""
    return difference.sign if count >= FEWEST else 0


def listed(words: Sequence[str]) -> str:
    """Join words as in ``a, b and c``."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _subject(comparison: Comparison) -> str:
    name = comparison.contenders[0]
    if name != "auto":
        return name
    return "tripfit's recommender" if comparison.task == "bookings" else "tripfit's ranker"


def _duel(comparison: Comparison, baseline: str) -> Finding:
    lead, models = comparison.lead, comparison.models
    ours = models[comparison.contenders[0]]
    difference, theirs = ours.differences[baseline][lead], models[baseline].metrics[lead].value
    subject, rival = _subject(comparison), BASELINES.get(baseline, baseline)
    detail = (
        f"{metric_name(lead)} is {ours.metrics[lead].value:.4f} against {theirs:.4f} over "
        f"{comparison.evaluated:,} {comparison.unit}: {difference.value:+.4f}, "
        f"with a 95% interval of {difference.low:+.4f} to {difference.high:+.4f}."
    )
    if unanswered := models[baseline].unanswered:
        detail += f" {rival} has no answer for {unanswered:,} of them, which count as zero."
    margin = f" by {_percent(abs(difference.value) / theirs)}" if theirs > 0 else ""
    if difference.sign > 0:
        return Finding(f"{subject} beats {rival}{margin}.", detail, "good")
    if difference.sign < 0:
        return Finding(f"{subject} loses to {rival}{margin}.", detail, "bad")
    return Finding(f"{subject} is not clearly better or worse than {rival}.", detail)


def _groups(comparison: Comparison) -> Iterator[Finding]:
    """Every group in which the model loses to any baseline, and those where it is only level."""
    name, subject = comparison.contenders[0], _subject(comparison)

    def signs(group: Slice) -> dict[str, int]:
        differences = group.models[name].differences
        return {b: sign(d[comparison.lead], group.count) for b, d in differences.items()}

    slices = [group for group in comparison.slices if group.count >= FEWEST]
    for baseline in comparison.baselines:
        if losses := [group.name for group in slices if signs(group).get(baseline, 0) < 0]:
            yield Finding(
                f"{subject} loses to {BASELINES.get(baseline, baseline)} in {len(losses)} of "
                f"{len(slices)} groups.",
                f"They are: {'; '.join(losses)}.",
                "bad",
            )
    level = [group.name for group in slices if min(signs(group).values(), default=0) == 0]
    wins = [group.name for group in slices if min(signs(group).values(), default=0) > 0]
    if wins and len(slices) > 1:
        yield Finding(
            f"It is clearly ahead in {len(wins)} of {len(slices)} groups of {comparison.unit}.",
            f"No clear difference for: {'; '.join(level)}."
            if len(wins) > len(level) > 0
            else f"Ahead for: {'; '.join(wins)}." + " One alone may be chance." * (len(wins) == 1),
            "neutral" if len(wins) < len(slices) else "good",
        )


def _others(comparison: Comparison) -> Iterator[Finding]:
    """The further models, against the strongest baseline."""
    lead, models = comparison.lead, comparison.models
    best = max(comparison.baselines, key=lambda name: models[name].metrics[lead].value)
    rival = BASELINES.get(best, best)
    for outcome, one, many in (
        (1, "beats", "beat"),
        (0, "is not clearly different from", "are not clearly different from"),
        (-1, "loses to", "lose to"),
    ):
        names = [
            name
            for name in comparison.contenders[1:]
            if models[name].differences[best][lead].sign == outcome
        ]
        if names:
            values = listed([f"{models[name].metrics[lead].value:.4f}" for name in names])
            yield Finding(
                f"{listed(names)} {one if len(names) == 1 else many} {rival}.",
                f"{metric_name(lead)} is {values} against {models[best].metrics[lead].value:.4f}.",
                "good" if outcome > 0 else "bad" if outcome < 0 else "neutral",
            )


def _budget(comparison: Comparison) -> Iterator[Finding]:
    check = comparison.budget
    if check is None or check.travellers < FEWEST:
        return
    honest = check.coverage.low <= 0.84 and check.coverage.high >= 0.76
    sharper = check.interval_score < check.shared_interval_score
    yield Finding(
        f"The 80% budget interval held {check.coverage.value:.0%} of the next prices paid.",
        f"Its interval score, which charges for width and for misses, is "
        f"{check.interval_score:.2f}: {'better' if sharper else 'no better'} than the "
        f"{check.shared_interval_score:.2f} of one interval for everybody.",
        "bad" if not honest else "good" if sharper else "neutral",
    )


def _leaks(comparison: Comparison) -> Iterator[Finding]:
    split = comparison.split
    rows = "bookings" if comparison.task == "bookings" else "lists"
    if split.shared_rows:
        yield Finding(
            f"Some test {rows} are in the training data too.",
            f"The models saw the answer to {split.shared_rows:,}, so their figures are too high.",
            "bad",
        )
    if split.later_training_rows:
        yield Finding(
            "Training and test overlap in time, so this is not a forward test.",
            f"{split.later_training_rows:,} of the {split.training_rows:,} training {rows} are "
            "later than the first test row.",
        )
    if split.undated_training_rows:
        yield Finding(
            f"Some training {rows} have no timestamp, so this may not be a forward test.",
            f"Of the {split.training_rows:,}, {split.undated_training_rows:,} could be from after "
            "the cut-off. Leave them out to be sure.",
        )
    if split.kind == "random":
        yield Finding(
            f"The test {rows} were drawn at random, so this is not a forward test.",
            f"The {rows} have no differing timestamps to cut at. Expect lower figures in live use.",
        )


def _percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.095 else f"{share:.1%}"
