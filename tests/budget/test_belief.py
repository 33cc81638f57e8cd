import numpy as np
import pytest

from tripfit.budget import belief
from tripfit.budget.fitting import destination_norms, fit_prior

TRAVELLERS, TRIPS = 3000, 4
NAN = np.float32("nan")


def planted(premium_share):
    """Log price = 6 + the traveller's level + a share of the destination's premium + noise."""
    random = np.random.default_rng(0)
    premiums = random.normal(0, 0.5, (TRAVELLERS, TRIPS + 1))
    logs = random.normal(6, 0.6, (TRAVELLERS, 1)) + premium_share * premiums
    prices = np.exp(logs + random.normal(0, 0.3, premiums.shape)).astype(np.float32)
    past, norms = prices[:, 1:].ravel(), (6 + premiums[:, 1:]).astype(np.float32).ravel()
    choices = (np.arange(TRAVELLERS + 1) * TRIPS, past, past * NAN, norms)
    return fit_prior(*choices), choices, prices[:, 0]


@pytest.fixture(scope="module")
def prior():
    return planted(1.0)[0]


def evidence(prior, prices, norm=NAN, weight=1.0):
    found = np.zeros(belief.EVIDENCE)
    for price in prices:
        belief.observe(found, prior.terms, price, NAN, norm, weight)
    return found


@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
def test_the_interval_holds_four_in_five_next_prices(share):
    prior, choices, following = planted(share)
    gathered = belief.gather(prior.terms, *choices, np.ones_like(choices[1]))
    low, _, high, *days = prior.intervals(gathered).T
    assert ((low <= following) & (following <= high)).mean() == pytest.approx(0.8, abs=0.035)
    assert prior.slope == pytest.approx(share, abs=0.03)
    assert np.isnan(days).all()


def test_more_bookings_narrow_the_interval_and_draw_it_from_the_population(prior):
    intervals = prior.intervals(np.array([evidence(prior, [1500.0] * n) for n in (0, 1, 10)]))
    assert (np.diff(intervals[:, 2] / intervals[:, 0]) < 0).all()
    assert intervals[0, 1] < intervals[1, 1] < intervals[2, 1] < 1500


def test_a_cheap_room_in_a_dear_city_is_a_cheap_choice(prior):
    in_dear, in_cheap = (prior.intervals(evidence(prior, [400.0], norm))[1] for norm in (7.0, 5.0))
    assert in_dear < 400 < in_cheap


def test_a_missing_price_is_not_free_and_a_free_one_is_not_cheap(prior):
    assert not evidence(prior, [NAN]).any()
    free, nothing = evidence(prior, [0.0]), evidence(prior, [])
    np.testing.assert_array_equal(prior.intervals(free), prior.intervals(nothing))
    chances = [belief.predictive(found, prior.terms, belief.FREE)[0] for found in (nothing, free)]
    assert chances[0] < chances[1] < 1


def test_evidence_adds_and_clicks_count_for_less(prior):
    np.testing.assert_allclose(
        evidence(prior, [90.0]) + evidence(prior, [700.0]), evidence(prior, [90.0, 700.0])
    )
    clicked, booked = (
        prior.intervals(evidence(prior, [3000.0], weight=weight))[1]
        for weight in (belief.CLICK_WEIGHT, 1)
    )
    assert clicked < booked


@pytest.mark.parametrize("prices", [[], [80.0], [80.0] * 6, [80.0] * 30 + [1e30]])
def test_thin_constant_or_spoiled_logs_give_a_finite_prior(prices):
    paid = np.array(prices, np.float32)
    prior = fit_prior(np.array([0, len(paid)]), paid, paid * NAN, paid * NAN)
    assert prior.has_prices == bool(prices)
    if prices:
        low, middle, high = prior.intervals(np.zeros(belief.EVIDENCE))[:3]
        assert low < middle < high
        assert middle == pytest.approx(80, rel=0.1)


def test_a_destination_without_prices_has_no_norm():
    norms = destination_norms(np.array([0, 0, 1, 2]), np.array([100, 100, 900, 0], np.float32), 3)
    assert np.log(100) < norms[0] < norms[1] < np.log(900)
    assert np.isnan(norms[2])
