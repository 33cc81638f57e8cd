"""Measurements of tripfit beside its peers. None of them is a test."""
