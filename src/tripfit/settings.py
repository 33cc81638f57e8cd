"""The settings of reading and training. Both are saved with the model."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

ModelName = Literal["auto", "popular", "svd", "pmf", "cpmf", "gcpmf"]
Loss = Literal["squared", "logistic", "hinge"]
PriceBasis = Literal["person", "total", "nightly"]
CatalogBasis = Literal["person", "total", "nightly", "person-nightly"]
DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal["point", "comma"]
BookingRows = Literal["passengers", "components", "amendments"]
DuplicatePrices = Literal["lowest", "highest"]

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of options, in which a misspelt name is an error."""


class ReadSettings(Settings, frozen=True, kw_only=True):
    """How to understand the user's files. ``None`` means: settle it from the data, or ask."""

    #: tripfit's column name → the name in the user's file.
    columns: dict[str, str] = {}
    encoding: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    #: The one currency to keep, where a file mixes several.
    currency: str | None = None
    sheet: str | None = None
    #: What a booking's price is for.
    price_basis: PriceBasis | None = None
    #: What the catalogue's prices are for, and so what paid prices are converted to.
    catalog_basis: CatalogBasis | None = None
    #: What rows that share a ``booking_id`` and disagree are.
    booking_rows: BookingRows | None = None
    #: Which price counts where the catalogue has one item and departure twice.
    duplicate_prices: DuplicatePrices | None = None
    #: Keep trivago's lists at their click, as the 2019 challenge does, not at page draw.
    challenge: bool = False


class TrainSettings(Settings, frozen=True, kw_only=True):
    """What to learn. ``None`` means: the model's own default, or chosen from the data."""

    model: ModelName = "auto"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    factors: Annotated[int, Meta(ge=1, le=1024)] | None = None
    epochs: Count | None = None

    # The tour paper's factor models. Under squared loss the defaults are the paper's.
    loss: Loss | None = None
    learning_rate: Positive | None = None
    negatives: Count | None = None
    user_penalty: NonNegative | None = None
    item_penalty: NonNegative | None = None
    cost_penalty: NonNegative = 0.2
    cost_variance: Positive = 0.09

    #: Whether ``auto`` and the ranker read the traveller's budget. Off only to measure its worth.
    use_budget: bool = True

    # The session ranker.
    trees: Count | None = None
    #: Whether to learn the position shown as a bias. Off only to measure its worth.
    correct_position: bool = True
