"""Change detectors over series of estimates. Nothing here knows where the estimates come from."""

__all__: list[str] = []
