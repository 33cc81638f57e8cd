"""From the user's files to a model."""

from datetime import UTC, datetime
from typing import Any

from tripfit.data import checkup
from tripfit.data.dataset import read_dataset
from tripfit.data.sources import Source
from tripfit.data.tables import Dataset
from tripfit.errors import DataError
from tripfit.kernels.threads import limit_threads
from tripfit.market.listed import ListedTerms
from tripfit.model.model import Model
from tripfit.model.options import Config, Options, read_config, resolve
from tripfit.progress import notices
from tripfit.ranker.ranker import Ranker
from tripfit.recommender.recommender import Recommender
from tripfit.settings import ReadSettings, TrainSettings

type Sources = tuple[Source | None, Source | None, Source | None]

_OF_FACTORS = ["factors", "epochs"]
_OF_PAPER_MODELS = [
    *("loss", "learning_rate", "negatives"),
    *("user_penalty", "item_penalty", "cost_penalty", "cost_variance"),
]
_UNREAD = {"auto": _OF_PAPER_MODELS, "popular": _OF_FACTORS + _OF_PAPER_MODELS}


def train(
    bookings: Source | None = None,
    catalog: Source | None = None,
    searches: Source | None = None,
    *,
    config: Config = None,
    **options: Any,
) -> Model:
    """Learn a recommender and budgets from bookings, and a session ranker from searches.

    Args:
        bookings: A path, folder, glob or data frame with ``user_id`` and ``item_id``.
        catalog: The items on sale. Without it, every booked item is.
        searches: Lists shown and what people did: one source or a list of them.
        config: A TOML file of settings, which may also name the three tables.
        **options: Settings that win over ``config``, such as ``model="gcpmf"``, ``seed=1``,
            ``threads=4`` or ``columns={"user_id": "Customer No"}``.
    """
    sources, settled = _settle((bookings, catalog, searches), read_config(config, "train"), options)
    with limit_threads(settled.threads):
        return fit(read_dataset(*sources, settled.reading), settled.reading, settled.training)


def check(
    bookings: Source | None = None,
    catalog: Source | None = None,
    searches: Source | None = None,
    *,
    config: Config = None,
    **options: Any,
) -> checkup.Checkup:
    """Say how ``train`` would understand these files, what is wrong, and what they can teach."""
    sources, settled = _settle((bookings, catalog, searches), read_config(config, "check"), options)
    return checkup.check(*sources, settled.reading)


def fit(dataset: Dataset, reading: ReadSettings, settings: TrainSettings) -> Model:
    """Train on tables that have been read."""
    if dataset.bookings is None and dataset.searches is None:
        raise DataError("A catalogue alone teaches nothing. Give --bookings, --searches or both.")
    _notice_idle(dataset, settings)
    recommender = None if dataset.bookings is None else Recommender.fit(dataset, settings)
    return Model(
        recommender=recommender,
        ranker=Ranker.fit(dataset, recommender, settings),
        listed=ListedTerms.of(dataset.catalog),
        reading=dataset.reading(reading),
        settings=settings,
        trained_at=datetime.now(UTC),
    )


def _notice_idle(dataset: Dataset, settings: TrainSettings) -> None:
    """Name the settings that this training will not read."""
    if dataset.bookings is None:
        unread = {"Without bookings, training": ["model", *_OF_FACTORS, *_OF_PAPER_MODELS]}
    else:
        unread = {f"The model {settings.model}": _UNREAD.get(settings.model, [])}
    if dataset.searches is None:
        unread["Without searches, training"] = ["trees", "correct_position"]
    defaults = TrainSettings()
    for subject, names in unread.items():
        if idle := [name for name in names if getattr(settings, name) != getattr(defaults, name)]:
            notices.warning(f"{subject} does not use {' or '.join(idle)}.")


def _settle(
    sources: Sources, configured: dict[str, Any], options: dict[str, Any]
) -> tuple[Sources, Options]:
    bookings, catalog, searches = (
        configured.get(name) if source is None else source
        for name, source in zip(("bookings", "catalog", "searches"), sources, strict=True)
    )
    return (bookings, catalog, searches), resolve(configured, options)
