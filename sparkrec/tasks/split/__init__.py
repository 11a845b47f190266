"""Cuts an event log into train and test."""

from typing import TYPE_CHECKING

from sparkrec.tasks.split.config import SplitConfig
from sparkrec.tasks.task import Tool

if TYPE_CHECKING:
    from sparkrec.tasks.split.steps import Split  # noqa: F401

split = Tool["Split"]("split", f"{__name__}.steps").call(SplitConfig)
