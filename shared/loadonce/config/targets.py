"""`out`: the table, and how files change it."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from loadonce.config.azure_table import AzureTableTarget
from loadonce.config.base import ByType
from loadonce.config.databricks import DatabricksTarget
from loadonce.config.files import FileTarget
from loadonce.config.outputs import (
    AzureCredentials,
    OutputOptions,
    PlainName,
    TimeZone,
    in_warehouse,
)
from loadonce.errors import ConfigError


class DeltaTarget(OutputOptions, AzureCredentials):
    type: Literal["delta", "td"] = "delta"
    path: str | None = None
    """The table's folder or URL."""
    database: PlainName | None = None
    """With `table`, in place of `path`: a folder under `LOADONCE_WAREHOUSE`."""
    table: PlainName | None = None
    """The table's name under `LOADONCE_WAREHOUSE`."""
    time_column: str | None = None
    """A timestamp, date or long (epoch seconds) column whose day partitions the table."""
    time_zone: TimeZone = "UTC"
    """The zone in which `time_column` is cut into days."""
    partition_by: list[str] = []
    """Columns whose values partition the table."""

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if self.path and (self.database or self.table):
            raise ValueError("give path, or database and table, not both")
        if self.mode == "merge" and not self.keys:
            raise ValueError("`mode: merge` needs keys, the columns that identify a row")
        return self

    def location(self) -> str:
        if self.path:
            return self.path
        if not self.table:
            raise ConfigError(
                "The config names no table. Set out.path, or out.database and out.table, "
                "or pass --database and --table."
            )
        return in_warehouse(self.database, self.table)

    def partitioning(self) -> tuple[str | None, str, list[str]]:
        return self.time_column, self.time_zone, self.partition_by


TargetConfig = Annotated[DeltaTarget | AzureTableTarget | DatabricksTarget | FileTarget, ByType("delta")]
