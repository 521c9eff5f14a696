"""Rows and alerts as people see them."""
