"""``tripfit demo``: the whole product on a simulated market, through its public interface."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tripfit.cli.options import option

if TYPE_CHECKING:
    import polars as pl

    from tripfit.model.model import Model

SHOWN = 5


def demo(
    out: Annotated[Path, option("The folder to write into.", metavar="DIR")] = Path("tripfit-demo"),
    serve: Annotated[bool, option("Then open the live console.", "--serve")] = False,
    port: Annotated[int, option("The console's port.", metavar="N")] = 8000,
) -> None:
    """See it work: simulate a market, train, recommend, re-rank a list and write a report.

    Example: tripfit demo --serve
    """
    import polars as pl

    import tripfit
    from tripfit.cli.evaluate import show
    from tripfit.cli.terminal import heading, say

    market = tripfit.simulate(out)
    say(f"{market}.\nThe first run also compiles tripfit's kernels, which later runs reuse.")
    tables = (market.bookings, market.catalog, market.searches)
    model, model_file = tripfit.train(*tables), out / "demo.tripfit"
    model.save(model_file)
    _show_recommendations(model)
    _show_session(model, pl.read_parquet(market.catalog))

    heading("Is it any good? Measured on the last part of the simulated log")
    evaluation = tripfit.evaluate(*tables)
    show(evaluation, tables=False)
    tripfit.write_report(evaluation, out / "report.html")
    say(f"\nThe report is {out / 'report.html'}, and the model {model_file}.")
    if not serve:
        say(f"To click through it live: tripfit serve {model_file}")
        return
    from tripfit.service import server
    from tripfit.service.settings import ServeSettings

    server.serve(model_file, ServeSettings(log=str(out / "log"), port=port), open_console=True)


def _show_recommendations(model: Model) -> None:
    from tripfit.cli.terminal import print_frame

    budgets = model.budgets()
    regulars = budgets.filter(budgets["n_bookings"] >= 5).sort("price")
    thrifty, lavish = regulars.height // 10, -regulars.height // 10
    for budget in regulars[[thrifty, lavish]].iter_rows(named=True):
        title = (
            "Simulated traveller {user_id}: ${price_low:,.0f} to ${price_high:,.0f}, "
            "{days_low:.0f} to {days_high:.0f} days, from {n_bookings} bookings"
        )
        best = model.recommend(budget["user_id"], SHOWN)
        print_frame(best.select("rank", "name", "price", "days", "reason"), title.format(**budget))


def _show_session(model: Model, catalog: pl.DataFrame) -> None:
    from tripfit.cli.terminal import print_frame

    destination = catalog["destination"][0]
    offered = catalog.filter(destination=destination, available=True)
    items, context = offered.select("item_id", "price", "days"), {"destination": destination}
    dear = offered.sort("price").tail(4).head(2)
    clicks = [{"action": "click", **item} for item in dear.select(items.columns).to_dicts()]
    before = model.rank(items, context=context).select("item_id", before="rank")
    after = model.rank(items, clicks, context=context, explain=True).head(SHOWN)
    for details in (before, offered.select("item_id", "name")):
        after = after.join(details, on="item_id", maintain_order="left")
    prices = " and ".join(f"${price:,.0f}" for price in dear["price"])
    title = f"A simulated search for {destination}, re-ranked after clicks on trips at {prices}"
    print_frame(after.select("rank", "before", "name", "price", "reason"), title)
