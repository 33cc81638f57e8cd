"""How long work and notices reach the user, without the library knowing about terminals."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

type Advance = Callable[[int], None]
type Display = Callable[[str, int | None], AbstractContextManager[Advance]]

#: INFO says what was done. WARNING says what the user would not expect, such as dropped rows.
#: The command line shows both; a program sees warnings unless it configures logging.
notices = logging.getLogger("tripfit")

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce a stretch of work. Call the yielded function with each amount completed."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda _: None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the tasks begun inside this block to ``display``."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
