"""This module declares the columns of a table of studies."""

from typing import NamedTuple

from ..evaluation import metrics
from ..utils.metrics import Metric
from . import summary


class Column(NamedTuple):
    """A column of a table of studies. Each format reads its layout from here."""

    name: str
    unit: str = ""  # which a page shows below the name
    is_heading: bool = False  # whether it identifies the row, so that a page keeps it visible
    latex_rank: int | None = None  # its position among the default columns of a LaTeX table
    is_cost: bool = False  # whether its unit is the table's cost
    direction: str | None = None  # as in `Metric`


_COST, _RATE = summary.ERT.direction, metrics.SUCCESS_RATE.direction

AGENT = Column("agent", is_heading=True, latex_rank=0)
NETWORK = Column("network", is_heading=True, latex_rank=1)
SETTINGS = Column("settings", is_heading=True, latex_rank=2)
PROTOCOL = Column("protocol", is_heading=True, latex_rank=3)
SOLVED = Column("solved", "runs", latex_rank=4, direction=_RATE)
MEAN = Column("mean", "evaluations", direction=summary.EVALUATIONS.direction)
MEAN_INTERVAL = Column("interval", "of the mean")
ERT = Column("ERT", is_cost=True, latex_rank=5, direction=_COST)
MEDIAN = Column("median", is_cost=True, latex_rank=6, direction=_COST)
WORST = Column("worst", is_cost=True, direction=_COST)
WORST_SEED = Column("worst seed")
TO_SUCCESS = Column("to success", is_cost=True, direction=_COST)
FITNESS = Column("fitness", "median", latex_rank=7, direction=metrics.FITNESS.direction)
TEST_SUCCESS = Column("success", "of test episodes", latex_rank=8, direction=_RATE)
HELD_OUT = Column("held out", "success rate", latex_rank=9, direction=_RATE)
PUBLISHED_MEAN = Column("published", "evaluations")
RATIO = Column("ratio", "to published", direction=_COST)
VALIDATION_SUCCESS = Column("success", "of validation episodes", latex_rank=8, direction=_RATE)
SUCCESS_INTERVAL = Column("its interval")
PUBLISHED_SCORE = Column("published", "score, success")
STEPS = Column("steps", "per run")
TEST_STEPS = Column("test steps", "per run")
TIME = Column("time", "of all runs")


def create_metric_column(metric: Metric) -> Column:
    return Column(metric.label, metric.unit, latex_rank=7, direction=metric.direction)
