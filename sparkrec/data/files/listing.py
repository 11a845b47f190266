"""The files that a path stands for, and the columns that their folders' names hold."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import DataFrameReader, SparkSession
from pyspark.sql import types as T

from sparkrec.engine import paths
from sparkrec.errors import InputError

_WHOLE_NUMBER, _DAY = r"0|-?[1-9]\d{0,17}", r"\d{4}-\d\d-\d\d"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Files:
    """One source's files.

    Attributes:
        path: What Spark is asked to read.
        found: Each file that this stands for.
        options: The options for Spark's reader.
        label: How messages refer to the source.
        text_partitions: The partition columns that must be read as text. As numbers, `model=1.1` and
            `model=1.10` would be one model, and `user_id=007` the user 7.
    """

    spark: SparkSession
    path: str
    found: list[str]
    options: dict[str, str]
    label: str
    text_partitions: list[str]

    def reader(self, defaults: dict[str, str] | None = None, fixed: dict[str, str] | None = None) -> DataFrameReader:
        """The user's options win over `defaults`, but not over `fixed`."""
        return self.spark.read.options(**((defaults or {}) | self.options | (fixed or {})))

    def schema(self, columns: T.StructType) -> T.StructType:
        """The `columns`, and the text partitions as such. Spark adds the other partition columns itself."""
        others = [column for column in columns.fields if column.name not in self.text_partitions]
        return T.StructType([*others, *text_columns(*self.text_partitions).fields])


def text_columns(*names: str) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])


def find_files(spark: SparkSession, path: str, options: dict[str, str], label: str) -> Files:
    """The files of an absolute path, which may be a file, a folder or a pattern."""
    pattern = paths.as_pattern(spark, path, options)
    found = paths.list_files(spark, pattern, options, recursive=True)
    if not found:
        raise InputError(f"{label}: there is no such file, or it is an empty folder. Check the path.")
    fixed_part = re.sub(r"/[^/]*[*?\[{].*", "", path)
    if pattern == path != fixed_part and _are_partitioned(found, fixed_part):
        # Of `recs/model=*`, Spark would read each folder as a table of its own, and so drop the model.
        options = {"basepath": fixed_part} | options
    if len(found) != len(paths.list_files(spark, pattern, options, recursive=False)):
        # Spark would skip the subfolders without a word.
        return Files(spark, pattern, found, options | {"recursivefilelookup": "true"}, label, [])
    return Files(spark, pattern, found, options, label, _text_partitions(found, options.get("basepath", path)))


def _folders_below(base: str, file: str) -> tuple[str, ...]:
    def parts(path: str) -> tuple[str, ...]:
        return PurePosixPath(re.sub("^[^/]+:(//[^/]*)?", "", path)).parts

    return parts(file)[len(parts(base)) : -1]


def _are_partitioned(files: list[str], base: str) -> bool:
    """Whether every file lies in folders like `name=value`, with the same names."""
    layouts = {tuple(re.sub("=.*", "=", folder) for folder in _folders_below(base, file)) for file in files}
    return len(layouts) == 1 and all(layout and all(name.endswith("=") for name in layout) for layout in layouts)


def _text_partitions(files: list[str], base: str) -> list[str]:
    """The partition columns whose values are not all plain whole numbers or all days."""
    values: dict[str, set[str]] = defaultdict(set)
    for folder in {folder for file in files for folder in _folders_below(base, file)}:
        name, equals, value = folder.partition("=")
        if equals and value != _NO_VALUE:
            values[name].add(value)
    return sorted(
        name
        for name, seen in values.items()
        if not any(all(re.fullmatch(form, value) for value in seen) for form in (_WHOLE_NUMBER, _DAY))
    )
