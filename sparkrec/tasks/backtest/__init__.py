"""Evaluates at several cuts of an event log, and pools the folds."""

from sparkrec.tasks.backtest.config import BacktestConfig
from sparkrec.tasks.backtest.sections import REPORT
from sparkrec.tasks.evaluate import SCORES
from sparkrec.tasks.task import register

backtest = register(BacktestConfig, tables=SCORES, report=REPORT)
