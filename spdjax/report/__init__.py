"""Results for people to read: terminal tables, and one self-contained HTML page."""

from spdjax.report.evaluation import Evaluation, evaluate
from spdjax.report.page import write_evaluation, write_search
from spdjax.report.rankings import Ranking, rank
from spdjax.report.text import printable, shortened, table

__all__ = [
    "Evaluation",
    "Ranking",
    "evaluate",
    "printable",
    "rank",
    "shortened",
    "table",
    "write_evaluation",
    "write_search",
]
