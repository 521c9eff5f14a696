"""A monitor's rows from a Spark DataFrame, batch or streaming."""

try:
    import pandas  # noqa: F401  Spark's Arrow functions need it
    import pyspark  # noqa: F401
except ImportError as error:
    raise ModuleNotFoundError(
        "Spark needs pyspark and pandas. In streameval's source folder, run: "
        'pip install -e ".[spark]"',
        name=error.name,
    ) from error

from streameval.integrations.spark._evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
