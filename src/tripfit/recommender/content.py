"""What a product is like, from its words alone, so that one with no bookings can be recommended.

Name, description, tags and attributes become a tf-idf vector. Its common words are compressed into
a few *themes* (latent semantic analysis). Its rare words link it to the products that share them.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tripfit.data.arrays import Bools, Doubles, Floats, Stored, require
from tripfit.data.tables import CATALOG, attributes
from tripfit.kernels.threads import parallel_map
from tripfit.recommender.links import Links, offsets_of, runs, strongest_of
from tripfit.recommender.listing import Listing

THEMES = 16
THEME_WORDS = 400
MOST_WORDS = 100  # read from one description
MOST_LINKS = 32  # of one product
#: The rarest words link products, as many as make this many pairs.
MOST_PAIRS = 1_500_000
TAG_WEIGHT = 2.0
_PAIRS_A_PIECE = 1 << 15


class Content(Stored, kw_only=True):
    """The words of the catalogue that was trained on, and every product's place among them."""

    #: ``word``, ``idf``, whether it is ``rare``, and its row of ``projection`` or null.
    words: pl.DataFrame
    projection: Floats
    #: A vector of length 1 or 0 for each product, and a blank one.
    themes: Floats
    #: Cosines over rare words.
    links: Links

    def __post_init__(self) -> None:
        require(len(self.projection) == self.words["theme_row"].count(), "axes for common words")
        require(self.themes.shape == (len(self) + 1, self.projection.shape[1]), "themes by product")

    def __len__(self) -> int:
        return len(self.links)

    @classmethod
    def of(cls, listing: Listing) -> Content:
        found = _words(listing.leads)
        words = _lexicon(found, len(listing))
        weighted = _weighted(found, words)
        projection = _projection(weighted, words["theme_row"].count())
        return cls(
            words=words,
            projection=projection,
            themes=_themes(weighted, projection, len(listing)),
            links=_links(weighted, len(listing), fresh=np.ones(len(listing), bool)),
        )

    def extended(self, listing: Listing, described_anew: Sequence[int] = ()) -> Content:
        """Place the listing's new products, and those with new words, among the others."""
        known, size = len(self), len(listing)
        fresh = np.arange(size) >= known
        fresh[list(described_anew)] = True
        if not fresh.any():
            return self
        weighted = _weighted(_words(listing.leads), self.words)
        own = weighted.filter(fresh[weighted["product"].to_numpy()])
        themes, others = _themes(own, self.projection, size), np.flatnonzero(~fresh)
        themes[others] = self.themes[others]
        old, new = self.links, _links(weighted, size, fresh)
        kept = ~(fresh[old.sources] | fresh[old.targets])
        links = Links.of(
            size,
            np.append(old.sources[kept], new.sources),
            np.append(old.targets[kept], new.targets),
            np.append(old.values[kept], new.values),
        )
        return Content(words=self.words, projection=self.projection, themes=themes, links=links)


def _words(products: pl.DataFrame) -> pl.DataFrame:
    """``product``, ``word`` and ``weight``, once for each word of each product."""
    text = pl.concat_str("name", "description", separator=" ", ignore_nulls=True)
    prose = text.str.to_lowercase().str.extract_all(r"\w{2,}").list.head(MOST_WORDS)
    tags = pl.col("tags").list.eval(pl.element().str.to_lowercase())
    sources = [(prose, 1.0), (tags, TAG_WEIGHT)]
    for name in attributes(products.drop("product", "listed"), CATALOG):
        column = pl.col(name)
        value = column.round_sig_figs(1) if products.schema[name].is_float() else column
        sources.append((pl.concat_list(pl.lit(f"{name}=") + value.cast(pl.String)), 1.0))
    found = [
        products.select("product", word=words, weight=pl.lit(weight)).explode("word")
        for words, weight in sources
    ]
    return pl.concat(found).drop_nulls().group_by("word", "product").agg(pl.col("weight").max())


def _lexicon(found: pl.DataFrame, products: int) -> pl.DataFrame:
    count = pl.col("len").cast(pl.Int64)
    from_top = count.rank("ordinal", descending=True) - 1
    counted = found.group_by("word").len().sort("len", "word")
    counted = counted.with_columns(pairs=(count * (count - 1)).cum_sum())
    return counted.select(
        "word",
        idf=((products + 1) / count).log(),
        rare=pl.col("pairs").max().over("len") <= MOST_PAIRS,
        theme_row=pl.when((from_top < THEME_WORDS) & (count > 1)).then(from_top.cast(pl.Int32)),
    )


def _weighted(found: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Each product's tf-idf vector of length 1, sorted by word and product."""
    known = found.join(words.with_row_index("number"), on="word").sort("number", "product")
    products, weights = known["product"].to_numpy(), (known["weight"] * known["idf"]).to_numpy()
    lengths = np.sqrt(np.bincount(products, weights**2))
    return known.with_columns(weight=weights / lengths[products])


def _projection(weighted: pl.DataFrame, size: int) -> Floats:
    """The principal axes of the common words."""
    common = weighted.drop_nulls("theme_row")
    if common.is_empty():
        return np.zeros((0, 0), np.float32)
    from scipy.sparse import csr_array
    from threadpoolctl import threadpool_limits

    cells = (common["product"].to_numpy(), common["theme_row"].to_numpy())
    matrix = csr_array((common["weight"].to_numpy(), cells))
    mean = matrix.mean(axis=0)
    with threadpool_limits(1):  # LAPACK's last bits depend on its thread count
        _, axes = np.linalg.eigh(
            (matrix.T @ matrix).toarray() / matrix.shape[0] - np.outer(mean, mean)
        )
    projection = np.zeros((size, THEMES), np.float32)
    projection[:, : min(size, THEMES)] = axes[:, ::-1][:, :THEMES]
    return projection


def _themes(weighted: pl.DataFrame, projection: Floats, size: int) -> Floats:
    common = weighted.drop_nulls("theme_row")
    products, weights = common["product"].to_numpy(), common["weight"].to_numpy()
    rows = common["theme_row"].to_numpy()
    themes: Doubles = np.zeros((size + 1, projection.shape[1]))
    for theme, loadings in enumerate(projection.T):
        themes[:, theme] = np.bincount(products, weights * loadings[rows], size + 1)
    lengths = np.linalg.norm(themes, axis=1, keepdims=True)
    return np.asarray(themes / np.maximum(lengths, 1e-9), np.float32)


def _links(weighted: pl.DataFrame, size: int, fresh: Bools) -> Links:
    """Links both ways between each ``fresh`` product and those most like it."""
    rare = weighted.filter("rare")
    words, weights = rare["number"].to_numpy(), rare["weight"].to_numpy()
    products = rare["product"].to_numpy().astype(np.int64)
    postings = offsets_of(np.bincount(words))
    new = np.flatnonzero(fresh[products])
    new = new[np.argsort(products[new], kind="stable")]
    starts, stops = postings[words[new]], postings[words[new] + 1]

    def strongest(span: tuple[int, int]) -> tuple[NDArray[Any], ...]:
        piece = slice(*span)
        offsets, others = runs(starts[piece], stops[piece])
        own = new[piece].repeat(np.diff(offsets))
        own, others = own[own != others], others[own != others]
        pairs, numbers = np.unique(products[own] * size + products[others], return_inverse=True)
        cosines = np.bincount(numbers, weights[own] * weights[others], len(pairs))
        kept = strongest_of(pairs // size, cosines, MOST_LINKS)
        return *np.divmod(pairs[kept], size), cosines[kept]

    work = offsets_of(stops - starts)
    marked = new[np.searchsorted(work, np.arange(0, work[-1], _PAIRS_A_PIECE), "right") - 1]
    cuts = [0, *np.searchsorted(products[new], products[marked]).tolist()[1:], len(new)]
    pieces = parallel_map(strongest, pairwise(cuts))
    links = Links.of(size, *map(np.concatenate, zip(*pieces, strict=True)))
    back = ~fresh[links.targets]
    return Links.of(
        size,
        np.append(links.sources, links.targets[back]),
        np.append(links.targets, links.sources[back]),
        np.append(links.values, links.values[back]),
    )
