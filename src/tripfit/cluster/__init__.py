"""Training and batch recommendation on a Dask cluster, with the functions of one machine."""

from tripfit.cluster.batch import recommend
from tripfit.cluster.job import ClusterError
from tripfit.cluster.training import train

__all__ = ["ClusterError", "recommend", "train"]
