"""Formulas over accumulators. `_formulas` gathers them all."""
