"""The `streameval` command."""
