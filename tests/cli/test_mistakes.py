"""Slips on the command line lose neither data nor settings."""

import pytest

import tripfit


@pytest.fixture
def years(tmp_path):
    paths = [tmp_path / "2029.csv", tmp_path / "2030.csv"]
    for path in paths:
        path.write_text(f"user_id,item_id\nof-{path.stem},a\nof-{path.stem},b\n")
    return paths


def test_every_bookings_file_is_read(run, years, tmp_path):
    model, config = tmp_path / "model", tmp_path / "job.toml"
    config.write_text(f"bookings = {[str(path) for path in years]}")
    for options in (("--bookings", years[0], "--bookings", years[1]), ("--config", config)):
        assert run("train", *options, "--out", model).status == 0
        assert tripfit.load(model).budgets()["user_id"].to_list() == ["of-2029", "of-2030"]


def test_an_option_with_one_value_says_when_it_got_two(agency, run):
    asked = ("recommend", agency.model_file, "--user", "a", "--user", "b", "--destination", "Bali")
    assert run(*asked).err == ""
    assert "--destination takes one value" in run(*asked, "--destination", "Paris").err


def test_output_never_replaces_an_input(agency, run, years):
    before = years[0].read_bytes()
    for command in (
        ("evaluate", "--bookings", years[0], "--json", years[0]),
        ("recommend", agency.model_file, "--users", years[0], "--out", years[0]),
        ("rank", agency.model_file, years[0], "--out", years[0]),
    ):
        answer = run(*command)
        assert answer.status == 2
        assert "would overwrite" in answer.err
    assert years[0].read_bytes() == before


@pytest.mark.parametrize(
    ("options", "notice"),
    [
        (("--loss", "hinge"), "The model auto does not use loss."),
        (("--model", "popular", "--factors", 3), "The model popular does not use factors."),
        (("--trees", 5), "Without searches, training does not use trees."),
    ],
)
def test_a_setting_that_training_will_not_read_is_named(run, years, tmp_path, options, notice):
    training = ("train", "--bookings", years[0], "--out", tmp_path / "model")
    assert "does not use" not in run(*training).err
    assert notice in run(*training, *options).err


def test_a_terminal_that_lacks_a_letter_shows_its_code(run, tmp_path, monkeypatch):
    bookings = tmp_path / "bookings.csv"
    bookings.write_text("User Id,item_id\nu1,Zürich\n", encoding="utf-8")
    with (tmp_path / "shown").open("w", encoding="ascii") as terminal:
        monkeypatch.setattr("sys.stdout", terminal)
        assert run("check", "--bookings", bookings).status == 0
    assert r"Z\xfcrich" in (tmp_path / "shown").read_text()
