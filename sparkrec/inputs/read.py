"""Opens sources, and remembers them for the run's record."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from sparkrec.errors import InputError
from sparkrec.inputs.files.path import Loaded, read_path
from sparkrec.inputs.input import Input, check_shared_names
from sparkrec.inputs.row_filter import filter_rows
from sparkrec.records import Record
from sparkrec.spark import delta, paths
from sparkrec.spark.errors import reading
from sparkrec.spec.columns import Columns
from sparkrec.spec.source import Source, SourceLike, as_source, check_columns, format_by_suffix, is_pandas_frame
from sparkrec.spec.spelling import Spelling

log = logging.getLogger(__name__)

_TABLE_NAME = r"(\w+|`[^`]+`)([.](\w+|`[^`]+`)){0,2}"


class Reader:
    def __init__(self, spark: SparkSession, columns: Columns | None) -> None:
        self.spark = spark
        self.columns = Columns() if columns is None else columns
        check_columns(self.columns)
        self._opened: list[Input] = []

    @property
    def records(self) -> list[Record]:
        return [given.record for given in self._opened]

    @property
    def is_pinned(self) -> bool:
        """Whether every source gives the same rows however often it is read."""
        return all(record["version"] is not None for record in self.records)

    def open(self, role: str, value: "SourceLike | Input") -> Input:
        if isinstance(value, Input):
            return value
        source = as_source(value)
        label = source.label(role)
        log.info("Reading %s", label)
        with reading(label):
            loaded = self._load(source, label)
            spelling = replace(Spelling.from_options(source.options), commas_seen=loaded.has_decimal_commas)
            frame = loaded.frame
            if source.where:
                frame = filter_rows(frame, source.where, label, spelling, is_text=loaded.format == "csv")
            record = {"role": role} | source.describe() | {"format": loaded.format, "version": loaded.version}
            self._opened.append(Input(label, frame, spelling, source.columns, self.columns, record))
        return self._opened[-1]

    def check_names(self) -> None:
        check_shared_names(self.columns, self._opened)

    def _load(self, source: Source, label: str) -> Loaded:
        if is_pandas_frame(source.data):
            return Loaded(_from_pandas(self.spark, source.data, label), "pandas")
        if source.location is None:
            return Loaded(source.data, "DataFrame")
        if source.format == "table" or (source.format is None and self._is_table(source.location)):
            return self._read_table(source, label)
        return read_path(self.spark, source, self.columns, label)

    def _is_table(self, name: str) -> bool:
        if paths.looks_like_path(name) or not re.fullmatch(_TABLE_NAME, name):
            return False
        if Path(name).is_file():
            return False
        return self._has_table(name) or not (Path(name).exists() or format_by_suffix(name))

    def _has_table(self, name: str) -> bool:
        try:
            return bool(re.fullmatch(_TABLE_NAME, name)) and self.spark.catalog.tableExists(name)
        except PySparkException:
            return False

    def _read_table(self, source: Source, label: str) -> Loaded:
        if not self._has_table(source.data):
            raise InputError(f"{label}: there is no such table in this session's catalog, and no such file.")
        reader = self.spark.read.options(**source.reader_options)
        if not delta.is_catalog_table(self.spark, source.data):
            if source.version is not None:
                raise InputError(f"{label} is not a Delta table, so it has no versions. Leave `version` out.")
            return Loaded(reader.table(source.data), "table")
        version = delta.latest_version(self.spark, source.data) if source.version is None else source.version
        return Loaded(reader.option("versionAsOf", version).table(source.data), "delta", version)


def _from_pandas(spark: SparkSession, table: Any, label: str) -> DataFrame:
    if table.empty:
        raise InputError(f"{label}: there are no rows.")
    table = table.reset_index(drop=not any(name and name not in table.columns for name in table.index.names))
    # Spark would take a time without a zone in the machine's zone, and NaN among text for the id "NaN".
    times = {name: str for name, kind in table.dtypes.items() if kind.kind == "M"}
    cells = table.astype(times).astype(object).where(table.notna(), None)
    kept = [name for name in table.columns if table[name].notna().any()]
    rows = [
        [cell.tolist() if hasattr(cell, "tolist") else cell for cell in row]
        for row in cells[kept].itertuples(index=False)
    ]
    return spark.createDataFrame(rows, [str(name) for name in kept])
