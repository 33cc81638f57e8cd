"""A small neural network that re-orders the shortlist, for what a weighted sum cannot express."""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Floats, Ints, Stored
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.features import Profile

HIDDEN = 32
BATCH = 64
EPOCHS = 12
RATE = 4e-3
DECAY = 0.05


def traits_of(profile: Profile) -> Floats:
    """What the network is told about the traveller."""
    return np.array([profile.kinds[:, f.SEASONED], profile.absence])


class Examples(NamedTuple):
    """Shortlists in which something was booked."""

    features: Floats
    scores: Floats
    traits: Floats
    chosen: Floats


class Refiner(Stored, kw_only=True):
    shortlist: int
    inputs: Ints
    centres: Floats
    scales: Floats
    first: Floats
    second: Floats

    def squashed(self, features: Floats, scores: Floats, traits: Floats) -> Floats:
        raw = np.concatenate(
            [
                features,
                scores[None],
                np.broadcast_to(traits[:, :, None], (len(traits), *scores.shape)),
            ]
        )[self.inputs]
        return np.arcsinh((raw - self.centres[:, None, None]) * self.scales[:, None, None])

    def adjust(self, features: Floats, scores: Floats, profile: Profile) -> Floats:
        x = self.squashed(features, scores, traits_of(profile)).reshape(len(self.inputs), -1)
        hidden = np.maximum(self.first[:, :-1] @ x + self.first[:, -1:], 0)
        out = self.second[:-1] @ hidden
        return (out.reshape(scores.shape) + self.second[-1] * scores) * profile.kinds[:, :1]
