"""A score as terms that add up to it, and as a reason that a person can read."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Floats
from tripfit.ranker.features.describe import FEATURES, GROUPS

BASELINE = "baseline"
NO_REASON = "Nothing sets it above the others"
#: A term must lift an item by this much, in log-odds, to be given as its reason.
MIN_LIFT = 0.02

type Facts = dict[str, float]
#: For each term, what may be said of an item that it lifts. The first that is true is said.
WORDING: dict[str, list[tuple[str, Callable[[Facts], bool]]]] = {
    "order": [
        ("Next to what you last looked at", lambda f: 0 < abs(f["offset_from_last"]) <= 2),
        ("High in the original order", lambda f: f["place_share"] < 0.34),
        (
            "Cheaper than its neighbours",
            lambda f: f["price_over_previous"] < 0 > f["price_over_next"],
        ),
    ],
    "price": [
        ("The cheapest here", lambda f: f["price_rank"] == 0),
        ("Cheaper than most here", lambda f: f["price_over_median"] < 0),
        ("At a price that people often choose", lambda f: not np.isnan(f["log_price"])),
    ],
    "budget": [
        ("Fits your budget", lambda f: abs(f["over_budget"]) < 1.3),
        ("About your usual length of stay", lambda f: abs(f["over_usual_days"]) < 1.3),
        ("Near the price of what you looked at", lambda f: f["price_from_last"] < 0.25),
    ],
    "session": [
        ("You booked it before", lambda f: f["booked"] > 0),
        ("You clicked it earlier", lambda f: f["clicks"] > 0),
        ("You searched for it", lambda f: f["searched_for"] > 0),
        ("You looked at it earlier", lambda f: f["images"] + f["reads"] > 0),
        ("You have not seen it yet", lambda f: f["lists"] > 0 and f["times_shown"] == 0),
    ],
    "popularity": [
        ("Below its usual price", lambda f: f["price_over_usual"] < -0.1),
        ("Often booked", lambda f: f["booking_lift"] > 0.1),
        ("Often clicked", lambda f: f["click_lift"] > 0.1),
    ],
    "taste": [
        ("Like others that you chose", lambda f: f["shared_tags"] > 0.1),
        ("Chosen by people with your taste", lambda f: f["affinity"] > 0),
        ("In a destination that you chose before", lambda f: f["known_destination"] > 0),
    ],
}


class Explanation(NamedTuple):
    """``terms`` has a row per item, which adds up to its score, and a column per name."""

    names: list[str]
    terms: Doubles
    reasons: list[str]


def against_the_list(
    names: Sequence[str], parts: Doubles, scores: Doubles
) -> tuple[list[str], Doubles]:
    """Add up the columns of ``parts`` that share a name, and measure each from the list's mean."""
    distinct = [name for name in dict.fromkeys(names) if name != BASELINE]
    terms = parts @ np.equal.outer(np.array(names), np.array(distinct))
    terms -= terms.sum(axis=0) / max(len(terms), 1)
    return [*distinct, BASELINE], np.column_stack([terms, scores - terms.sum(axis=1)])


def reasons_for(names: Sequence[str], terms: Doubles, named: Floats) -> list[str]:
    """For each item, the words for the two terms that lift it most and can truly be worded."""
    return [
        _reason(names, lifts, dict(zip(FEATURES, features, strict=True)))
        for lifts, features in zip(terms[:, :-1].tolist(), named.tolist(), strict=True)
    ]


def _reason(names: Sequence[str], lifts: list[float], facts: Facts) -> str:
    by_lift = sorted(zip(lifts, names, strict=False), reverse=True)
    lifting = [name for lift, name in by_lift if lift >= MIN_LIFT]
    # What the visitor did with this very item is what they will recognise, so it is said first.
    if facts["recency"] > 0 or facts["booked"] > 0:
        lifting = ["session", *(name for name in lifting if name != "session")]
    said = list(islice(filter(None, (_words(name, facts) for name in lifting)), 2))
    return "; ".join(said[:1] + [words[0].lower() + words[1:] for words in said[1:]]) or NO_REASON


def _words(name: str, facts: Facts) -> str | None:
    if name not in GROUPS:
        return f"Favoured for its {name.replace('_', ' ')}"
    return next((words for words, is_true in WORDING.get(name, ()) if is_true(facts)), None)
