"""A whole `load.yml`."""

from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from loadonce.config.base import Section
from loadonce.config.filters import FilterConfig
from loadonce.config.outputs import Mode
from loadonce.config.schedule import Schedule
from loadonce.config.sources import SourceConfig
from loadonce.config.targets import DeltaTarget, TargetConfig


class ExecOptions(Section):
    max_threads: PositiveInt | None = None
    """How many files or blocks to parse at once. Unset: one a core, four at most."""
    guess_plugins: list[str] = []
    """`csv_all_strings` makes `guess` write every column as a string."""
    preview_sample_rows: PositiveInt = 15
    """How many rows `preview` shows."""
    min_output_tasks: int | None = None
    """Accepted from Embulk configs; it has no effect."""
    exclude_guess_plugins: list[str] = []
    """Accepted from Embulk configs; it has no effect."""
    guess_sample_buffer_bytes: int | None = None
    """Accepted from Embulk configs; it has no effect."""
    preview_sample_buffer_bytes: int | None = None
    """Accepted from Embulk configs; it has no effect."""


class PipelineConfig(Section):
    source: SourceConfig = Field(alias="in")
    """Where the files are, which to take, and how to parse them."""
    filters: list[FilterConfig] = []
    """Changes to the rows, applied in order."""
    out: TargetConfig = Field(default_factory=DeltaTarget)
    """The table, and how files change it."""
    exec: ExecOptions = Field(default_factory=ExecOptions)
    """Threads and sample sizes."""
    schedule: Schedule = Field(default_factory=Schedule)
    """When `serve` and the Function app run it."""

    _secrets: frozenset[str] = frozenset()
    """What its `${secret:...}` templates stand for."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {name: section for name, section in data.items() if section is not None}

    def with_source(self, **options: Any) -> Self:
        """A copy with these options of the source changed. They are not checked."""
        return self.model_copy(update={"source": self.source.model_copy(update=options)})

    @property
    def mode(self) -> Mode:
        if self.out.mode == "replace" and self.source.incremental:
            return "replace_on_new_data"
        return self.out.mode

    @property
    def swaps_table(self) -> bool:
        return self.mode in ("replace", "replace_on_new_data")

    @property
    def is_watched(self) -> bool:
        # A replace needs all its files, so by default it waits for its schedule.
        return not (self.schedule.cron or self.swaps_table) if self.schedule.watch is None else self.schedule.watch

    @model_validator(mode="after")
    def _check_replace(self) -> Self:
        if (self.out.latest_only or self.out.all_new) and self.mode != "replace_on_new_data":
            raise ValueError("latest_only and all_new need `mode: replace_on_new_data`")
        if self.mode == "replace":
            why = "`mode: replace` makes the table from all the files that match, so"
            if self.source.total_file_count_limit is not None:
                raise ValueError(f"{why} total_file_count_limit would drop rows. Remove it")
            if self.source.after_load != "keep":
                raise ValueError(f"{why} after_load would drop rows. Use `after_load: keep`")
        return self
