"""One settings file for every command."""

import pytest
import typer.main

import tripfit
from tripfit.cli.app import app
from tripfit.model.options import COMMAND_OPTIONS, COMMANDS, SETTINGS

WEEKLY = """
bookings = "export.csv"
model = "pmf"
epochs = 2

[columns]
user_id = "Customer No"
item_id = "Tour"

[train]
out = "weekly.tripfit"
factors = 4

[recommend]
k = 1
user = ["ann", "bo"]
include-booked = true
"""


@pytest.fixture(autouse=True)
def office(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "export.csv").write_text("Customer No,Tour,Other\nann,a,x\nann,b,y\nbo,a,z\n")
    (tmp_path / "weekly.toml").write_text(WEEKLY)


def test_a_weekly_job_is_one_short_command(run):
    assert run("train", "--config", "weekly.toml").status == 0
    settings = tripfit.load("weekly.tripfit").settings
    assert (settings.model, settings.epochs, settings.factors) == ("pmf", 2, 4)
    answer = run("recommend", "weekly.tripfit", "--config", "weekly.toml")
    assert [line.split(",")[0] for line in answer.out.splitlines()] == ["user_id", "ann", "bo"]


def test_flags_win_over_the_file(run):
    flags = ("--factors", 6, "--out", "other", "--column", "item_id=Other")
    assert run("train", *flags, "--config", "weekly.toml").status == 0
    model = tripfit.load("other")
    assert (model.settings.factors, model.settings.epochs) == (6, 2)
    assert model.reading.columns == {"user_id": "Customer No", "item_id": "Other"}


def test_python_reads_the_same_file():
    assert tripfit.train(config="weekly.toml", epochs=3).settings == tripfit.settings.TrainSettings(
        model="pmf", epochs=3, factors=4
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("epoch = 3", "Did you mean 'epochs'"),
        ("[trian]\nout = 'x'", "Did you mean 'train'"),
        ("[policy]\nmax_relevance_los = 0.1", "Did you mean 'max_relevance_loss'"),
        ("max_relevance_loss = 0.02", "'max_relevance_loss' belongs under [policy]"),
        ("[recommend]\nmax-per-supplier = 2", "'max_per_supplier' belongs under [policy]"),
        ("[train]\nport = 1", "[train] has no setting 'port'"),
        ("epochs = 0", "'epochs' is wrong"),
        ("epochs = ", "line 1"),
    ],
)
def test_a_wrong_setting_stops_the_command(run, tmp_path, text, complaint):
    (tmp_path / "wrong.toml").write_text(text + "\n")
    answer = run("train", "--bookings", "export.csv", "--out", "model", "--config", "wrong.toml")
    assert answer.status == 2
    assert complaint in answer.err


def test_a_missing_file_and_an_unknown_flag_stop_the_command(run):
    missing, unknown = run("train", "--config", "absent.toml"), run("train", "--epoch", 3)
    assert (missing.status, unknown.status) == (2, 2)
    assert "absent.toml" in missing.err
    assert "--epochs" in unknown.err


def test_the_file_can_hold_every_option_and_no_other():
    commands = typer.main.get_command(app).commands
    leaves = [
        leaf
        for name in COMMANDS
        for leaf in getattr(commands[name], "commands", {name: commands[name]}).values()
    ]
    flags = {parameter.opts[0] for leaf in leaves for parameter in leaf.params}
    keys = {flag.lstrip("-").replace("-", "_") for flag in flags if flag.startswith("-")}
    assert keys - SETTINGS - {"config", "column"} == COMMAND_OPTIONS
