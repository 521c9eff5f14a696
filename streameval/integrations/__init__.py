"""Adapters to other libraries. Each loads its library only when it is imported."""
