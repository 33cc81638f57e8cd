"""The same figures in the terminal, the JSON file and the report."""

import json
import shutil

import polars as pl
import pytest

from tripfit.cli.app import main
from tripfit.evaluation import evaluate
from tripfit.report import write_report

HOSTILE = '<img src=x onerror="alert(1)">{{7*7}}\'+datum+"</svg>'


def test_the_command_prints_and_writes_the_same_figures(files, tmp_path, capsys):
    ours = tmp_path / "ours.csv"
    pl.read_parquet(files.bookings).select("user_id", "item_id", score="price").write_csv(ours)
    arguments = {
        "--bookings": files.bookings,
        "--against": f"current={ours}",
        "--model": "gcpmf",
        "--json": tmp_path / "figures.json",
        "--report": tmp_path / "report.html",
    }
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", *(str(word) for pair in arguments.items() for word in pair)])
    document = json.loads(arguments["--json"].read_text())
    assert list(document["models"]) == ["gcpmf", "current", "popular"]
    assert document["simulated"]
    for text in (capsys.readouterr().out, arguments["--report"].read_text()):
        assert "simulated" in text
        assert document["verdict"][0]["headline"] in text
        for figures in document["models"].values():
            assert f"{figures['ndcg@10']:.4f}" in text
            assert f"{figures['mrr']:.4f}" in text


def test_an_empty_test_set_ends_the_command_with_a_message(files, tmp_path, capsys):
    report = tmp_path / "report.html"
    arguments = ["--bookings", files.bookings, "--cutoff", "2099-01-01", "--report", report]
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", *map(str, arguments)])
    assert "The test set is empty" in capsys.readouterr().err
    assert not report.exists()


def test_the_table_has_a_row_for_each_model(evaluation):
    table = evaluation.table()
    assert table["model"].to_list() == list(evaluation.models)
    assert table["mrr"].to_list() == [figures["mrr"] for figures in evaluation.models.values()]


@pytest.fixture(scope="module")
def browser(needs):
    from playwright.sync_api import sync_playwright

    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_opens_alone_and_fits_the_screen(evaluation, browser, tmp_path, width):
    write_report(evaluation, tmp_path / "report.html")
    page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert len(requests) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".finding strong").first.inner_text() == evaluation.verdict[0].headline
    assert page.locator(".badge").inner_text() == "Simulated data"
    for title in ("Budgets in each segment", "Calibration", "What the ranker relies on"):
        assert page.get_by_role("img", name=title).locator("svg").bounding_box()["width"] > 300


def test_names_from_the_data_stay_text(bookings, catalog, browser, tmp_path):
    def real(table):
        return table.with_columns(pl.col("item_id").str.strip_prefix("sim-"))

    named = real(catalog).with_columns(pl.col("destination") + HOSTILE)
    ours = real(bookings).select("user_id", "item_id", score="price")
    write_report(evaluate(real(bookings), named, against={HOSTILE: ours}), tmp_path / "report.html")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("img, script, [onerror], .badge").count() == 0
    assert f"Bali{HOSTILE}" in page.inner_text("main")
    assert page.locator("svg text", has_text="<img src").count() > 0
