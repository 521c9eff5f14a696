"""State that merges exactly. Nothing here knows a formula, and nothing here is public.

A module with a `.pxd` file beside it is compiled by Cython; the same source also runs interpreted.
"""
