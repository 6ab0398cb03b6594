"""What the options of all sources share."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from loadonce.config.base import Secret, Section, reveal
from loadonce.config.parsers import CsvParser, Decoder, ParserConfig
from loadonce.config.patterns import checked

PATH_KEYS = ("path", "paths", "path_prefix", "path_glob")
"""The options that say where the files are."""
Port = Annotated[int, Field(ge=1, le=65535)]


def _regular_expression(pattern: str) -> str:
    return checked(pattern, "; for wildcards, use path_glob")


def _marker(name: str) -> str:
    if not re.fullmatch(r"(\{name\}|\{stem\})?[^{}/]+", name):
        raise ValueError("give a file name such as _SUCCESS, '{name}.done' or '{stem}.ok'")
    return name


def _in_utc_by_default(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class KeyFile(Section):
    """A key: the path of its file, or `{content: ...}`."""

    path: Secret | None = None
    """The file that holds the key."""
    content: Secret | None = None
    """The key itself."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # Treasure Data's configs put the key itself where Embulk's put a path.
        return {"content" if value.lstrip().startswith(("{", "-----")) else "path": value}

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.path is None) == (self.content is None):
            raise ValueError("give the path of the key's file, or {content: ...}")
        return self


class Proxy(Section):
    """A proxy between loadonce and the source."""

    type: Annotated[Literal["http", "socks"], BeforeValidator(_lower)] = "http"
    """The proxy's protocol; `socks` (version 5) is for SFTP only."""
    host: str
    """The proxy's host name."""
    port: Port = 8080
    """The proxy's port."""
    user: str | None = None
    """The user name, if the proxy asks for one."""
    password: Secret | None = None
    """That user's password."""
    https: bool | None = None
    """Accepted from Embulk configs. Requests to an HTTPS endpoint are always tunnelled."""

    def url(self) -> str:
        user, password = quote(self.user or "", safe=""), quote(reveal(self.password) or "", safe="")
        scheme = "http" if self.type == "http" else "socks5"
        return f"{scheme}://{f'{user}:{password}@' if user else ''}{self.host}:{self.port}"


class InputOptions(Section):
    """What every source has."""

    shows_partial_uploads: ClassVar[bool] = False

    path_prefix: str | None = None
    """Take each file whose path starts with this text; end a folder with `/`."""
    path_glob: str | None = None
    """Take each file or folder that matches: `*`, `**`, `?`, `{a,b}` and `[0-9]`."""
    path: str | None = None
    """Take this one file or folder, which must exist."""
    paths: list[str] = []
    """Take these files or folders."""
    path_match_pattern: Annotated[str, AfterValidator(_regular_expression)] | None = None
    """Keep only the paths in which this regular expression is found."""
    last_path: str | None = None
    """A fixed starting point: keep only the paths that sort after this one."""
    last_modified_time: Annotated[datetime, AfterValidator(_in_utc_by_default)] | None = None
    """A fixed starting point: keep only the files modified at this time or later."""
    use_modified_time: bool | None = None
    """Chooses between two starting points: true ignores `last_path`, false ignores `last_modified_time`."""
    total_file_count_limit: PositiveInt | None = None
    """Load at most this many new files in a run; the rest load next time."""
    incremental: bool | None = None
    """Accepted from Embulk configs. An append never loads a file twice, whatever this says."""
    min_task_size: int | None = None
    """Accepted from Embulk configs. Small files are always packed together."""
    completion_marker: Annotated[str, AfterValidator(_marker)] | None = None
    """Wait for this file beside each data file: `_SUCCESS`, `{name}.done` or `{stem}.ok`."""
    settle_seconds: Annotated[float, Field(ge=0)] | None = None
    """Wait until a file has not been modified for this long."""
    after_load: Literal["keep", "move", "delete"] = "keep"
    """What happens to a file that is committed with no rejects, and unchanged since."""
    move_to: str | None = None
    """The folder, in the same store, that `after_load: move` puts files in."""
    source_id: str | None = None
    """Names the store in each file's identity, for a tunnel or a renamed host."""
    parser: ParserConfig = Field(default_factory=CsvParser)
    """How the files are read; guessed when left out."""
    decoders: list[Decoder] | None = None
    """How the files are compressed; found from their bytes when left out."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = [self.path_prefix is not None, bool(self.path_glob), bool(self.path), bool(self.paths)]
        if sum(given) != 1:
            raise ValueError("say which files to take with one of path_prefix, path_glob, path and paths")
        if (self.after_load == "move") != bool(self.move_to):
            raise ValueError("after_load: move and move_to go together; give both or neither")
        waits = self.completion_marker or self.settle_seconds
        if self.after_load != "keep" and self.shows_partial_uploads and not waits:
            raise ValueError(
                f"after_load: {self.after_load} needs completion_marker or settle_seconds here, "
                "because a stalled upload looks like a finished file"
            )
        return self


class RemoteOptions(InputOptions):
    """What every source across a network has."""

    max_connection_retry: NonNegativeInt = 5
    """How often a failed request is repeated."""
    initial_retry_interval_millis: NonNegativeInt = 250
    """The wait before the first repeat; it doubles each time."""
    maximum_retry_interval_millis: NonNegativeInt = 30_000
    """The longest wait between repeats."""
    timeout: Annotated[float, Field(gt=0)] = 60
    """Seconds of silence after which a connection counts as dropped."""
    parallel_reads: Annotated[int, Field(ge=1, le=64)] | None = None
    """How many files are fetched at once: 4 on FTP, where each takes a connection, and 16 elsewhere."""


class HttpOptions(RemoteOptions):
    """What every source that speaks HTTP has."""

    proxy: Proxy | None = None
    """An HTTP proxy for the requests to this source."""

    @model_validator(mode="after")
    def _http_proxy_only(self) -> Self:
        if self.proxy and self.proxy.type != "http":
            raise ValueError("this source takes only a proxy of type http")
        return self
