"""Formulas over accumulators. `names.METRICS` lists them all."""
