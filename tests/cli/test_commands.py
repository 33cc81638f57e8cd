"""The commands, from arguments to files and exit statuses."""

import io
import json
import subprocess
import sys

import polars as pl
import pytest
import typer.main
from polars.testing import assert_frame_equal

import tripfit
from tripfit.cli import terminal
from tripfit.cli.app import app


def table(answer):
    assert answer.status == 0, answer.err
    return pl.read_csv(io.StringIO(answer.out), infer_schema=False)


def test_train_then_recommend_equals_the_library(agency, run, tmp_path):
    files = ("--bookings", agency.bookings, "--catalog", agency.catalog)
    assert run("train", *files, "--out", tmp_path / "model").status == 0
    assert run("recommend", tmp_path / "model", "--out", tmp_path / "top.parquet").status == 0
    assert_frame_equal(pl.read_parquet(tmp_path / "top.parquet"), agency.model.recommend())


def test_a_pipe_gets_csv_that_obeys_the_filters(agency, run):
    filters = ("--destination", "Bali", "--max-price", 900, "--max-days", 7)
    answer = table(run("recommend", agency.model_file, "--user", "stranger", "-k", 3, *filters))
    assert answer["rank"].to_list() == ["1", "2", "3"]
    assert answer["destination"].to_list() == ["Bali"] * 3
    assert answer["price"].cast(float).max() <= 900
    assert answer["days"].cast(float).max() <= 7
    assert answer["fallback"].is_not_null().all()


def test_each_row_of_a_users_table_has_its_own_wishes(agency, run, tmp_path):
    (tmp_path / "users.csv").write_text("User ID;Destination\n007;Bali\n7;Paris\n")
    answer = table(run("recommend", agency.model_file, "--users", tmp_path / "users.csv", "-k", 1))
    assert answer.select("user_id", "destination").rows() == [("007", "Bali"), ("7", "Paris")]


def test_todays_catalogue_and_new_bookings_count(agency, run, tmp_path):
    (tmp_path / "today.csv").write_text("item_id,price\nfresh,100\nother,120\n")
    (tmp_path / "new.csv").write_text("user_id,item_id\nnewcomer,other\n")
    files = ("--catalog", tmp_path / "today.csv", "--bookings", tmp_path / "new.csv")
    answer = table(run("recommend", agency.model_file, "--user", "newcomer", *files))
    assert answer.select("item_id", "fallback").rows() == [("fresh", None)]


def test_rank_orders_every_list(agency, run):
    answer = table(run("rank", agency.model_file, agency.searches))
    assert answer.columns == ["list_id", "rank", "item_id", "score"]
    assert answer.height == len(pl.read_parquet(agency.searches / "impressions-*"))


def test_budgets_similar_and_explain(agency, run):
    budgets = table(run("budgets", agency.model_file))
    assert " ".join(budgets.columns) == (
        "user_id n_bookings price_low price price_high days_low days days_high"
    )
    dearest = pl.read_parquet(agency.catalog).sort("price").row(-1, named=True)
    similar = table(run("similar", agency.model_file, dearest["item_id"], "--cheaper"))
    assert similar["price"].cast(float).max() < dearest["price"]
    explained = table(run("explain", agency.model_file, budgets["user_id"][0], dearest["item_id"]))
    assert explained["item_id"].to_list() == [dearest["item_id"]]


def test_ids_stay_text_from_csv_to_json(run, tmp_path):
    ids = ["007", "12345678901234567890", "1e3", "7", "NA"]
    (tmp_path / "b.csv").write_text("user_id,item_id\n" + "".join(f"{i},{i}\n" for i in ids))
    run("train", "--bookings", tmp_path / "b.csv", "--out", tmp_path / "model")
    run("recommend", tmp_path / "model", "--out", tmp_path / "top.json")
    rows = json.loads((tmp_path / "top.json").read_text())
    assert sorted({row["user_id"] for row in rows}) == sorted({row["item_id"] for row in rows})
    assert sorted({row["user_id"] for row in rows}) == ids


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("user_id,item_id,price\nu,a,10\nu,b,dear\n", "line 3"),
        ("user_id,item_id\n", "no bookings"),
        ("customer,item_id\nu,a\n", "--column"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_the_old_model(run, tmp_path, text, complaint):
    (tmp_path / "bookings.csv").write_text(text)
    (tmp_path / "model").write_text("the old model")
    answer = run("train", "--bookings", tmp_path / "bookings.csv", "--out", tmp_path / "model")
    assert answer.status == 2
    assert complaint in answer.err
    assert (tmp_path / "model").read_text() == "the old model"


def test_divergence_names_the_setting_and_writes_nothing(agency, run, tmp_path):
    absurd = ("--model", "pmf", "--learning-rate", 1e9)
    answer = run("train", "--bookings", agency.bookings, *absurd, "--out", tmp_path / "model")
    assert answer.status == 2
    assert "epoch" in answer.err
    assert "learning" in answer.err
    assert not list(tmp_path.iterdir())


def test_a_model_never_replaces_the_bookings(agency, run):
    answer = run("train", "--bookings", agency.bookings, "--out", agency.bookings)
    assert answer.status == 2
    assert pl.read_parquet(agency.bookings).height > 0


def test_users_text_cannot_drive_the_terminal(capsys):
    terminal.print_frame(pl.DataFrame({"name": ["[bold]x[/bold] \x1b[2J :smile:"]}))
    assert "[bold]x[/bold] \\x1b[2J :smile:" in capsys.readouterr().out


def test_every_command_has_an_example_in_its_help():
    commands = typer.main.get_command(app).commands
    commands |= commands.pop("estimate").commands
    assert [name for name, command in commands.items() if "Example" not in command.help] == []


def test_help_imports_nothing_heavy():
    program = "import sys, tripfit.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "polars", "numba", "litestar"} & set(loaded)


def test_version(run):
    assert run("--version").out == f"tripfit {tripfit.__version__}\n"
