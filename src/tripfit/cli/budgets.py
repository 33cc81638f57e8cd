"""``tripfit budgets``."""

from tripfit.cli.options import READING, ModelFile, NewBookings, Out, Settings, UserIds, takes


@takes(READING)
def budgets(
    settings: Settings,
    model: ModelFile,
    user: UserIds = None,
    bookings: NewBookings = None,
    out: Out = None,
) -> None:
    """Give each traveller's budget: an 80% interval for the next booking's price and days.

    Example: tripfit budgets agency.tripfit --out budgets.xlsx
    """
    from tripfit.cli.terminal import deliver
    from tripfit.model.model import load

    deliver(load(model).updated(bookings, **settings).budgets(user or None), out)
