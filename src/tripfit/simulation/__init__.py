"""A seeded travel market with known truth, for the demo, tests and benchmarks."""

from tripfit.simulation.files import Simulated, simulate
from tripfit.simulation.market import Market, Truth
from tripfit.simulation.visits import Visit, Worth

__all__ = ["Market", "Simulated", "Truth", "Visit", "Worth", "simulate"]
