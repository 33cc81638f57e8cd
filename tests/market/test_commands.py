"""The estimates and the policy, on a model and on the log of the service that ran it."""

import json
import tomllib
from datetime import timedelta

import polars as pl
import pytest
from msgspec.structs import replace

import tripfit
from tripfit.cli.app import main
from tripfit.data.messages import Event, Offer
from tripfit.data.searches import read_searches
from tripfit.data.tables import Searches
from tripfit.evaluation.frontier import estimate_frontier
from tripfit.evaluation.offpolicy import estimate_policy
from tripfit.market.offers import OfferBook
from tripfit.market.policy import Policy
from tripfit.market.storefront import Storefront
from tripfit.market.table import ScoredLists
from tripfit.model.batch import scored_impressions
from tripfit.model.options import resolve
from tripfit.model.training import fit
from tripfit.recommender.candidates import Filters
from tripfit.service.engine import Engine
from tripfit.service.settings import Arm, ServeSettings
from tripfit.settings import ReadSettings, TrainSettings
from tripfit.simulation import Market

EXPLORING = Policy(max_relevance_loss=0.1, seek_revenue=False, exploration=0.5)
GREEDY = Policy(max_relevance_loss=0.5)
ARMS = {"control": Arm(weight=2, policy=EXPLORING), "greedy": Arm(policy=GREEDY)}


def market():
    return Market(travellers=600, items=90)


@pytest.fixture(scope="module")
def model():
    return fit(market().dataset(sessions=400), ReadSettings(), TrainSettings(model="popular"))


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    """The model's file, and its log of an experiment."""
    folder, site = tmp_path_factory.mktemp("site"), market()
    model.save(folder / "model")
    now = site.now
    settings = ServeSettings(log=str(folder / "log"), arms=ARMS, booking_window_days=0)
    with Engine(model, settings, clock=lambda: now, seed=0) as engine:
        for visit in site.visits(600):
            now = visit.request.timestamp
            answer = engine.rank(visit.request)
            if events := visit.respond([item.item_id for item in answer.items], answer.list_id):
                engine.record(events)
        now += timedelta(hours=1)
        engine.record([Event(action="search", session_id="last")])
    return folder


@pytest.fixture(scope="module")
def log(folder):
    return read_searches(folder / "log", ReadSettings())


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["estimate", *map(str, arguments)])
    return stop.value.code


def test_the_logged_propensities_are_the_ones_that_the_policy_gives_offline(model, log):
    scored = model.listed.complete(scored_impressions(model.ranker, model.recommender, log))
    plan = ScoredLists(scored, "list_id", model.ranker.examination).plan(EXPLORING)
    explored = (log.lists["arm"] == "control").to_numpy()[log.list_rows]
    logged = scored["propensity"].to_numpy()[explored]
    assert set(logged) == {EXPLORING.exploration, 1}
    assert plan.chance_of_position[explored] == pytest.approx(logged, abs=1e-5)


def test_an_unexplored_policy_needs_the_position_model(model, log):
    explored = log.select(pl.col("arm") == "control")
    found = estimate_policy(explored, model, policy=GREEDY)
    assert not found.reliable
    assert "outside what was explored" in found.findings[0].detail
    greedy, plain = (
        estimate_policy(explored, model, policy=policy, weights="position")
        for policy in (GREEDY, Policy())
    )
    assert greedy.reliable
    assert greedy.doubly_robust < plain.doubly_robust


def test_every_point_keeps_its_guardrail_and_its_settings_give_it_back(model, log):
    base = Policy(max_relevance_loss=0.03, max_per_supplier=4, min_exposure={'a "b"': 0.1})
    points = estimate_frontier(model, log, policy=base).points
    assert base in [point.policy for point in points]
    for point in points:
        assert point.worst_loss <= point.policy.max_relevance_loss + 1e-9
        assert resolve(tomllib.loads(point.settings), {}).policy == point.policy
    revenues = [point.revenue.value for point in points[:7]]
    assert revenues == sorted(revenues)
    assert points[-1].supplier_exposure > points[0].supplier_exposure + 0.1


def test_the_frontier_marks_a_point_that_another_beats(model, log):
    found = estimate_frontier(model, log)
    best = found.points[3]
    poorer = replace(
        best, number=99, revenue=replace(best.revenue, value=best.revenue.value - 0.01)
    )
    table = replace(found, points=[found.points[0], best, poorer]).table()
    assert table["Beaten by"].to_list() == ["", "", "3"]


def test_one_absurd_price_does_not_decide_the_frontier(model, log):
    unpaid = log.impressions.with_columns(
        pl.lit(None, pl.Float64).alias(c) for c in ("margin", "bid")
    )
    absurd = unpaid.with_columns(price=unpaid["price"].clone().scatter(10, 1e9))
    unlisted = replace(model, listed=model.listed.of())
    usual, spoilt = (
        estimate_frontier(unlisted, Searches(log.lists, rows, log.actions)).suggested.revenue.value
        for rows in (unpaid, absurd)
    )
    assert spoilt == pytest.approx(usual, abs=0.005)


def test_the_catalogues_terms_reach_a_list_that_lacks_them(model):
    items = market().catalog().head(25).select("item_id", "price", "margin", "supplier_id")
    policy = Policy(max_relevance_loss=0.1, max_per_supplier=2)
    bare = items.select("item_id", "price")
    order = model.rank(items, policy=policy)["item_id"]
    assert order.equals(model.rank(bare, policy=policy)["item_id"])
    assert not order.equals(model.rank(bare)["item_id"])
    tables = (each.with_columns(list_id=pl.lit("l")) for each in (items, bare))
    told, untold = (model.rank_searches(table, policy=policy)["item_id"] for table in tables)
    assert told.equals(untold)


def test_the_storefront_follows_check_ins_expiries_and_fresh_prices(model):
    book, now = OfferBook(), market().now
    front, day = Storefront(model.recommender, book, Policy()), now.date() + timedelta(days=30)

    def prices(check_in, when):
        best = front.at(check_in, when).shortlist(None, [], 90, Filters())
        return dict(zip(best.item_ids, best.price, strict=True))

    item, later = next(iter(prices(None, now))), now + timedelta(hours=2)
    book.update([Offer(item_id=item, price=70, expires_at=now + timedelta(hours=1))], now)
    book.update([Offer(item_id=item, price=90, check_in=day)], now)
    assert (prices(None, now)[item], prices(day, now)[item]) == (70, 90)
    assert (prices(None, later).get(item), prices(day, later)[item]) == (None, 90)
    book.update([Offer(item_id=item, price=80)], later)
    assert (prices(None, later)[item], prices(day, later)[item]) == (80, 80)


def test_ab_reads_the_planned_weights_from_the_services_log(folder, tmp_path, capsys):
    assert run("ab", folder / "log", "--json", tmp_path / "ab.json") == 0
    assert "Against the control" in capsys.readouterr().out
    figures = json.loads((tmp_path / "ab.json").read_text())
    assert figures["reliable"]
    assert figures["simulated"]
    assert figures["arms"]["control"]["planned_share"] == pytest.approx(2 / 3)


def test_frontier_prints_a_points_settings_and_writes_a_page(folder, tmp_path, capsys):
    page = tmp_path / "frontier.html"
    assert run("frontier", folder / "model", folder / "log", "--point", 3, "--report", page) == 0
    assert tomllib.loads(capsys.readouterr().out) == {"policy": {"max_relevance_loss": 0.02}}
    assert page.read_text().count("<svg") == 2
    assert "Simulated data" in page.read_text()


def test_policy_takes_the_other_policy_from_a_model_and_a_config(folder, log, model, tmp_path):
    config, out, page = tmp_path / "new.toml", tmp_path / "out.json", tmp_path / "page.html"
    config.write_text("[policy]\nmax_relevance_loss = 0.5\n")
    flags = ["--model", folder / "model", "--config", config, "--json", out, "--report", page]
    assert run("policy", folder / "log", "--weights", "position", *flags) == 0
    expected = tripfit.estimate_policy(log, model, policy=GREEDY, weights="position")
    assert json.loads(out.read_text())["ips"] == pytest.approx(expected.ips)
    assert "Doubly robust" in page.read_text()


@pytest.mark.parametrize("flags", [["--control", "contrl"], ["--share", "control"]])
def test_bad_input_exits_with_two_and_writes_nothing(folder, tmp_path, flags):
    assert run("ab", folder / "log", *flags, "--json", tmp_path / "ab.json") == 2
    assert not any(tmp_path.iterdir())


def test_open_bandits_uniform_policy_is_estimated_from_its_thompson_log(real_data, tmp_path):
    log, out = real_data / "open_bandit" / "bts.csv.gz", tmp_path / "out.json"
    columns = ["--column", "clicked=click", "--column", "propensity=propensity_score"]
    assert run("policy", log, "--uniform", *columns, "--json", out) == 0
    figures = json.loads(out.read_text())
    assert (round(figures["ips"], 6), round(figures["snips"], 6)) == (0.003009, 0.003189)


def test_ab_takes_missing_margins_from_a_model_or_says_that_they_are_missing(model, log, caplog):
    bare = log.impressions.with_columns(margin=pl.lit(None, pl.Float64))
    logs = (log, Searches(log.lists, bare, log.actions))
    told, filled = (tripfit.estimate_ab(each, model).arms["control"].outcomes for each in logs)
    assert filled["revenue"].value == pytest.approx(told["revenue"].value, rel=0.15)
    assert not caplog.text
    tripfit.estimate_ab(logs[1])
    assert "have no margin" in caplog.text
