"""``tripfit check``."""

from tripfit.cli.options import (
    CHALLENGE,
    READING,
    THREADS,
    Bookings,
    Catalog,
    SearchLogs,
    Settings,
    takes,
)
from tripfit.errors import DataError


@takes(READING, CHALLENGE, THREADS)
def check(
    settings: Settings,
    bookings: Bookings = None,
    catalog: Catalog = None,
    searches: SearchLogs = None,
) -> None:
    """Say how your files are understood, what is wrong, and what they can train.

    Example: tripfit check --bookings bookings.xlsx --column user_id="Customer No"
    """
    from tripfit.cli.frames import plain
    from tripfit.cli.terminal import out
    from tripfit.data import checkup
    from tripfit.model.options import resolve

    found = checkup.check(bookings, catalog, searches, resolve(None, settings).reading)
    for heading, lines in found.findings():
        out.print(plain(heading), style="bold cyan", soft_wrap=True)
        out.print(*(f"  {plain(line)}" for line in lines), "", sep="\n", soft_wrap=True)
    if found.errors:
        raise DataError("\n".join(found.errors))
