"""A policy that explores draws afresh, unless it is given a seed."""

import polars as pl
import pytest

EXPLORING = {"max_relevance_loss": 0.1, "seek_revenue": False, "exploration": 0.5}
STEADY = {"max_relevance_loss": 0.1, "max_per_supplier": 3}


@pytest.fixture(scope="module")
def page(agency):
    return pl.read_parquet(agency.catalog).select("item_id", "price").head(25)


@pytest.fixture(params=["recommend", "rank_searches"])
def lists(request, agency):
    asked = () if request.param == "recommend" else (agency.searches,)
    return lambda **options: getattr(agency.model, request.param)(*asked, **options)


def test_calls_to_rank_explore_as_often_as_their_propensity_says(agency, page):
    def order(**options):
        return tuple(agency.model.rank(page, **options)["item_id"])

    usual = order(policy=EXPLORING | {"exploration": 0})
    assert 20 <= sum(order(policy=EXPLORING) != usual for _ in range(100)) <= 80
    for seed in (0, 1):
        assert len({order(policy=EXPLORING, seed=seed) for _ in range(10)}) == 1
    assert len({order(policy=STEADY) for _ in range(10)}) == 1


def test_a_files_training_seed_does_not_give_every_single_list_one_draw(agency, page):
    config = {"seed": 3, "policy": EXPLORING}
    assert len({tuple(agency.model.rank(page, config=config)["item_id"]) for _ in range(40)}) == 2


def test_each_batch_draws_afresh(lists):
    assert not lists(policy=EXPLORING).equals(lists(policy=EXPLORING))
    assert lists(policy=STEADY).equals(lists(policy=STEADY))


def test_a_seed_repeats_a_batch_and_wins_over_the_files(lists):
    drawn = lists(policy=EXPLORING, seed=0)
    assert drawn.equals(lists(policy=EXPLORING, config={"seed": 0}))
    assert drawn.equals(lists(policy=EXPLORING, config={"seed": 1}, seed=0))
    assert not drawn.equals(lists(policy=EXPLORING, seed=1))


@pytest.mark.parametrize("command", ["recommend", "rank"])
def test_the_commands_draw_afresh_unless_given_a_seed(agency, run, tmp_path, command):
    config = tmp_path / "site.toml"
    config.write_text("[policy]\nmax_relevance_loss = 0.1\nexploration = 0.5\n[train]\nseed = 3\n")
    searches = [agency.searches] if command == "rank" else []

    def printed(*flags):
        answer = run(command, agency.model_file, *searches, "--config", config, *flags)
        assert answer.status == 0
        return answer.out

    assert len({printed(), printed()}) == 2
    assert len({printed("--seed", 0), printed("--seed", 0)}) == 1
