"""The service that a team would otherwise write: FastAPI calling LightGBM's ``predict``.

It is given every advantage. Its features are ready-made, it keeps no session and no log, and it
runs on the same uvicorn, on the event loop, with no access log.
"""

import sys
from pathlib import Path

import lightgbm
import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.servers import HOST


class Item(BaseModel):
    item_id: str
    price: float | None = None


class Request(BaseModel):
    session_id: str
    items: list[Item]


class Ranked(BaseModel):
    item_id: str
    rank: int
    score: float
    price: float | None


class Answer(BaseModel):
    items: list[Ranked]


def create_app(folder: Path) -> FastAPI:
    app = FastAPI()
    booster = lightgbm.Booster(model_file=folder / "booster.txt")
    features = np.load(folder / "features.npy")

    @app.post("/v1/rank", response_model=Answer)
    async def rank(request: Request):
        items = request.items
        scores = booster.predict(features[: len(items)], num_threads=1)
        order, scores = np.argsort(-scores).tolist(), scores.tolist()
        ranked = [
            {"item_id": items[at].item_id, "rank": n, "score": scores[at], "price": items[at].price}
            for n, at in enumerate(order, 1)
        ]
        return {"items": ranked}

    return app


if __name__ == "__main__":
    app = create_app(Path(sys.argv[1]))
    uvicorn.run(app, host=HOST, port=int(sys.argv[2]), log_level="warning", access_log=False)
