"""The HTTP service behind `streameval serve`, and a Prometheus collector."""

from importlib.util import find_spec

_missing = [name for name in ("fastapi", "prometheus_client", "uvicorn") if not find_spec(name)]
if _missing:
    raise ModuleNotFoundError(
        f"the service needs {_missing[0]}. In streameval's source folder, run: "
        'pip install -e ".[server]"',
        name=_missing[0],
    )

from streameval.server._collector import Collector  # noqa: E402

__all__ = ["Collector"]
