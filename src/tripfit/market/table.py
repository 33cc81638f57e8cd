"""Many scored lists in one table, put in the order that a policy asks for."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tripfit.data.arrays import Doubles, Floats, Longs
from tripfit.data.vocabulary import stable_key, stable_keys
from tripfit.kernels.threads import parallel_map, spans
from tripfit.market import planner
from tripfit.market.arrange import NUMBERS
from tripfit.market.policy import Policy
from tripfit.progress import notices
from tripfit.recommender.links import offsets_of

_LISTS_PER_PIECE = 4096


@dataclass(frozen=True)
class Plan:
    """What a policy does with a table's lists. Every array is as long as the table."""

    #: The table's rows, list by list, in the order drawn.
    order: Longs
    #: By row of ``order``: the chance that this item had of this place.
    propensity: Doubles
    #: By row of the table, over all draws: its expected attention,
    attention: Doubles
    #: and its chance of the place in the table's ``position`` column.
    chance_of_position: Doubles


class ScoredLists:
    """A table of scored lists, made ready for any number of policies.

    Each list's rows are together. Columns are named as the fields of ``Candidates``.
    """

    def __init__(self, scored: pl.DataFrame, by: str, examination: Floats | Doubles) -> None:
        self.scored, self.by = scored, by
        self.offsets = _offsets(scored[by])
        self.longest = int(np.diff(self.offsets).max(initial=0))
        self.curve = planner.attention_curve(examination, self.longest)
        self._items = np.full((planner.INPUTS, scored.height), np.nan)
        columns = {row: pl.col(name) for name, row in NUMBERS.items() if name in scored}
        for name, row in (("supplier_id", planner.SUPPLIER), ("destination", planner.DESTINATION)):
            if name in scored and scored[name].null_count() < scored.height:
                columns[row] = pl.when(pl.col(name).is_not_null()).then(
                    pl.col("_place").min().over("_start", name)
                )
        if "position" in scored:
            columns[planner.PROBE] = pl.col("position") - 1
        starts = _starts(self.offsets)
        placed = scored.with_columns(_start=starts, _place=np.arange(scored.height) - starts)
        for row, column in columns.items():
            self._items[row] = placed.select(column.cast(pl.Float64)).to_series().to_numpy()

    def plan(self, policy: Policy, seed: int = 0, k: int | None = None) -> Plan:
        """Apply ``policy``. A list's draw depends on the seed and its own id alone."""
        floors = np.nan if not policy.min_exposure else self._floors(policy)
        self._items[planner.MIN_EXPOSURE] = floors
        seeds = np.zeros(len(self.offsets) - 1, np.int64)
        if policy.exploration:
            seeds = stable_keys(self.scored[self.by].gather(self.offsets[:-1]))
            seeds ^= stable_key(str(seed))
        rules, shown = planner.rules_of(policy), self.longest if k is None else min(k, self.longest)

        def plan_piece(span: tuple[int, int]) -> tuple[Longs, Doubles]:
            offsets = self.offsets[span[0] : span[1] + 1]
            items = np.ascontiguousarray(self._items[:, offsets[0] : offsets[-1]])
            piece_seeds = seeds[span[0] : span[1]]
            return planner.plan(rules, items, offsets - offsets[0], piece_seeds, self.curve, shown)

        pieces = parallel_map(plan_piece, spans(len(seeds), _LISTS_PER_PIECE) or [(0, 0)])
        outputs = np.concatenate([outputs for _, outputs in pieces], axis=1)
        return Plan(
            order=np.concatenate([order for order, _ in pieces]) + _starts(self.offsets),
            propensity=outputs[planner.PROPENSITY],
            attention=outputs[planner.ATTENTION],
            chance_of_position=outputs[planner.PROBED],
        )

    def attention_as_shown(self) -> Doubles:
        """Each row's attention at its ``position``; NaN where it has none."""
        places = np.arange(len(self.curve))
        return np.asarray(np.interp(self._items[planner.PROBE], places, self.curve))

    def _floors(self, policy: Policy) -> Doubles | float:
        if "supplier_id" not in self.scored:
            return np.nan
        suppliers = self.scored["supplier_id"].cast(pl.String)
        floors = suppliers.replace_strict(policy.min_exposure, default=0, return_dtype=pl.Float64)
        return floors.to_numpy()


def arrange_table(
    policy: Policy,
    scored: pl.DataFrame,
    by: str,
    examination: Floats | Doubles,
    seed: int = 0,
    k: int | None = None,
) -> pl.DataFrame:
    """The best ``k`` rows of each list, or all, in the policy's order and with their ``rank``.

    Each list's rows are together, in the order that settles ties. Rows that are not ``available``
    go, and a list whose ``keep_order`` is true stays as it is. An exploring policy adds
    ``propensity``.
    """
    if "available" in scored:
        scored = scored.filter(pl.col("available").fill_null(True))
    starts = _starts(_offsets(scored[by]))
    rows = np.arange(scored.height)
    if policy.is_plain:
        keys = pl.DataFrame({"start": starts, "score": scored["score"].fill_nan(None)})
        best_first = pl.arg_sort_by(
            "start", "score", descending=[False, True], nulls_last=True, maintain_order=True
        )
        order, propensity = keys.select(best_first).to_series().to_numpy(), np.ones(len(rows))
    else:
        plan = ScoredLists(scored, by, examination).plan(policy, seed, k)
        order, propensity = plan.order, plan.propensity
    if "keep_order" in scored:
        kept = scored["keep_order"].fill_null(False).to_numpy()
        order, propensity = np.where(kept, rows, order), np.where(kept, 1.0, propensity)
    arranged = scored[order].with_columns(rank=(rows - starts + 1).astype(np.int32))
    if policy.exploration:
        arranged = arranged.with_columns(propensity=propensity)
    return arranged if k is None else arranged.filter(pl.col("rank") <= k)


def notice_idle_settings(policy: Policy, items: pl.DataFrame) -> None:
    """Warn of settings that can do nothing with these items: a catalogue, or impressions."""

    def has(column: str) -> bool:
        return column in items and items[column].null_count() < items.height

    paid = has("margin") or has("bid") or (policy.commission > 0 and has("price"))
    if policy.max_relevance_loss and policy.seek_revenue and not paid:
        notices.warning(
            "No item has a margin or a bid, so the policy has no revenue to seek. "
            "Add either column, or set commission or seek_revenue = false in [policy]."
        )
    if not has("supplier_id"):
        if policy.max_per_supplier or policy.min_exposure or policy.even_exposure:
            notices.warning("No item has a supplier_id, so the supplier settings do nothing.")
    elif absent := set(policy.min_exposure) - set(items["supplier_id"].unique()):
        notices.warning(f"min_exposure names suppliers that no item has: {sorted(absent)}.")


def _offsets(list_ids: pl.Series) -> Longs:
    return offsets_of(list_ids.rle().struct.field("len").to_numpy())


def _starts(offsets: Longs) -> Longs:
    """For each row, the first row of its list."""
    return np.repeat(offsets[:-1], np.diff(offsets))
