"""The script that a data scientist would write without tripfit: Polars and implicit's ALS."""

import sys

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

FACTORS, ITERATIONS, K = 32, 15, 10
CONFIDENCE, PENALTY = 20.0, 10.0


def main(bookings: str, out: str) -> None:
    pairs = pl.read_csv(bookings, columns=["user_id", "item_id"], infer_schema=False)
    ids = {column.name: column.unique() for column in pairs}
    users, items = (column.cast(pl.Enum(ids[column.name])).to_physical() for column in pairs)
    counts = csr_matrix((np.ones(pairs.height, np.float32), (users.to_numpy(), items.to_numpy())))
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = AlternatingLeastSquares(
            FACTORS, PENALTY, CONFIDENCE, iterations=ITERATIONS, random_state=0
        )
        model.fit(counts, show_progress=False)
        everyone = np.arange(counts.shape[0])
        best, scores = model.recommend(everyone, counts, N=K)
    lists = {
        "user_id": ids["user_id"].gather(np.repeat(everyone, K)),
        "rank": np.tile(np.arange(1, K + 1), len(everyone)),
        "item_id": ids["item_id"].gather(best.ravel()),
        "score": scores.ravel(),
    }
    pl.DataFrame(lists).write_csv(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
