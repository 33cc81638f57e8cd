"""The console in a real browser."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import tripfit
from tests.service.helpers import metric, post
from tripfit.data.log_reader import read_service_log
from tripfit.data.tables import Dataset
from tripfit.model.training import fit
from tripfit.service.settings import TOKEN_VARIABLE
from tripfit.settings import ReadSettings, TrainSettings

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def browser(needs):
    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open the console. Any error on the page, or request to elsewhere, fails the test."""
    faults, pages = [], []

    def visit(client, **context):
        page, url = browser.new_page(**context), str(client.base_url)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        page.goto(url)
        settled(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def settled(page):
    expect(page.locator("#list")).to_have_attribute("aria-busy", "false")


def seen(page):
    settled(page)
    return {
        "order": page.locator(".name").all_inner_texts(),
        "reasons": sorted(page.locator(".reason").all_inner_texts()),
        "budget": page.inner_text("#budget-price"),
        "band": page.get_attribute("#band", "style"),
    }


def test_clicks_move_list_budget_and_reasons_and_are_not_logged(visit, client, log):
    page = visit(client)
    expect(page.locator("#simulated")).to_be_visible()
    page.select_option("#destination", "Lisbon")
    before = seen(page)
    for _ in range(2):
        page.locator(".pick").last.click()
        after = seen(page)
    assert sorted(after["order"]) == sorted(before["order"])
    assert all(after[part] != before[part] for part in before)
    page.locator(".book").first.click()
    expect(page.locator("#trail li")).to_have_count(3)
    page.click("#reset")
    assert seen(page) == before

    searches = read_service_log(log).searches
    assert (searches.lists.height, searches.actions.height, metric(client, "sessions")) == (0, 0, 0)


def test_names_stay_text_and_fit_a_phone_behind_a_token(
    visit, serve, dataset, tmp_path, monkeypatch
):
    catalog = dataset.catalog.with_columns(
        name=MARKUP + pl.col("name").str.replace_all(" ", ""), destination=pl.lit(MARKUP)
    )
    tripfit.train(bookings=dataset.bookings, catalog=catalog).save(tmp_path / "m")
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    page = visit(
        serve(tmp_path / "m"),
        http_credentials={"username": "", "password": "secret"},
        viewport={"width": 360, "height": 740},
    )
    page.locator(".pick").first.click()
    for part in ("#trail", "#destination", "#list"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_model_without_a_catalogue_borrows_a_served_list(visit, serve, dataset, items, tmp_path):
    fit(Dataset(searches=dataset.searches), ReadSettings(), TrainSettings(trees=5)).save(
        tmp_path / "m"
    )
    client = serve(tmp_path / "m")
    expect(visit(client).locator("#notice")).to_contain_text("no catalogue")
    post(client, "rank", session_id="s", items=items, context={"destination": "Lisbon"})
    expect(visit(client).locator("#list li")).to_have_count(12)
