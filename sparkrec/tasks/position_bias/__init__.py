"""Estimates how often each slot of a list is looked at, from a log whose order was shuffled."""

from sparkrec.findings.position_bias import POSITION_BIAS
from sparkrec.tasks.position_bias.config import PositionBiasConfig
from sparkrec.tasks.position_bias.sections import REPORT
from sparkrec.tasks.task import register

position_bias = register(PositionBiasConfig, tables=[POSITION_BIAS], report=REPORT)
