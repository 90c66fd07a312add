"""This module declares the columns of a table of studies."""

from typing import NamedTuple

from ..utils.metrics import Metric


class Column(NamedTuple):
    """A column of a table of studies. Each format reads its layout from here."""

    name: str
    unit: str = ""  # which a page shows below the name
    is_heading: bool = False  # whether a page shows it first, since it identifies the row
    latex_rank: int | None = None  # its position among the default columns of a LaTeX table
    is_cost: bool = False  # whether its unit is the table's cost


AGENT = Column("agent", is_heading=True, latex_rank=0)
NETWORK = Column("network", latex_rank=1)
SETTINGS = Column("settings", is_heading=True, latex_rank=2)
PROTOCOL = Column("protocol", latex_rank=3)
SOLVED = Column("solved", "runs", latex_rank=4)
MEAN = Column("mean", "evaluations")
MEAN_INTERVAL = Column("interval", "of the mean")
ERT = Column("ERT", is_cost=True, latex_rank=5)
MEDIAN = Column("median", is_cost=True, latex_rank=6)
WORST = Column("worst", is_cost=True)
WORST_SEED = Column("worst seed")
TO_SUCCESS = Column("to success", is_cost=True)
FITNESS = Column("fitness", "median", latex_rank=7)
TEST_SUCCESS = Column("success", "of test episodes", latex_rank=8)
HELD_OUT = Column("held out", "success rate", latex_rank=9)
PUBLISHED_MEAN = Column("published", "evaluations")
RATIO = Column("ratio", "to published")
VALIDATION_SUCCESS = Column("success", "of validation episodes", latex_rank=8)
SUCCESS_INTERVAL = Column("its interval")
PUBLISHED_SCORE = Column("published", "score, success")
STEPS = Column("steps", "per run")
TEST_STEPS = Column("test steps", "per run")
TIME = Column("time", "of all runs")


def create_metric_column(metric: Metric) -> Column:
    return Column(metric.label, metric.remark, latex_rank=7)
