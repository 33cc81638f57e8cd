"""What one reading of the user's files was asked to do, and what it found."""

from dataclasses import dataclass, field

from tripfit.data.columns import Layout
from tripfit.settings import ReadSettings


@dataclass
class TableNote:
    """How one table was understood."""

    name: str
    #: The file's format, such as "UTF-8 text, separated by ';'".
    form: str
    layout: Layout
    rows: int = 0
    #: tripfit's name for each column → its header in the file.
    headers: dict[str, str] = field(default_factory=dict)
    #: tripfit's name for each column that was used → how its values were read.
    meanings: dict[str, str] = field(default_factory=dict)


@dataclass
class Journal:
    """Shared by the tables that are read together, which must agree on their currency."""

    settings: ReadSettings
    tables: list[TableNote] = field(default_factory=list)
    #: Each currency met → where it was first met.
    currencies: dict[str, str] = field(default_factory=dict)


def counted(count: int, noun: str) -> str:
    """``1 row``, ``2,000 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
