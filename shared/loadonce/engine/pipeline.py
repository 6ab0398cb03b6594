"""A config with its source, table and manifest opened."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self, cast

from loadonce.config.pipeline import PipelineConfig
from loadonce.config.targets import TargetConfig
from loadonce.engine.ledger.views import Ledger, View
from loadonce.errors import ConfigError
from loadonce.manifest import home, open_manifest
from loadonce.model import FileInfo
from loadonce.sources import open_source
from loadonce.sources.base import Source
from loadonce.sources.identity import store_name
from loadonce.sources.selection import Selection
from loadonce.targets import open_target

if TYPE_CHECKING:
    from loadonce.sources.aliases import AliasedSource


def open_ledger(config: TargetConfig, resources: ExitStack) -> Ledger:
    target = open_target(config, open_source)
    manifest = open_manifest(target.location)
    resources.callback(manifest.close)
    return Ledger(target, manifest)


class Pipeline:
    """Opens each part on first use, and closes them all when its block ends."""

    def __init__(self, config: PipelineConfig, bare_source: str | None = None) -> None:
        self.config = config
        self.bare_source = bare_source
        """The folder or URL, if that was all the settings there were. Empty if it holds a secret."""
        self._resources = ExitStack()
        self._table_aliases: list[str] = []
        self._aliased: AliasedSource | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @cached_property
    def source(self) -> Source:
        source = open_source(self.config.source)
        self._resources.callback(source.close)
        return self._with_aliases(source) if self.config._secrets or self._table_aliases else source

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.config.source, self.source)

    @cached_property
    def ledger(self) -> Ledger:
        ledger = open_ledger(self.config.out, self._resources)
        ledger.on_view = self._follow_aliases
        return ledger

    @property
    def places(self) -> list[str]:
        """How the files' keys would start with no aliases, so with any secrets in them."""
        return [self._real_source.store + prefix for prefix in self.selection.prefixes]

    @property
    def places_shown(self) -> str:
        """The first few places, with no secret in them, for a message."""
        return ", ".join(map(self.hide, self.places[:3]))

    @cached_property
    def root(self) -> str:
        """The start of the files' keys that lies above the source's folder, with no aliases."""
        store = self._real_source.store
        folder = os.path.commonprefix(self.selection.prefixes).rpartition("/")[0]  # noqa: RUF071
        return store + folder.rpartition("/")[0] if "/" in folder else store.removesuffix("/")

    def key(self, file: FileInfo) -> str:
        return self.source.store + file.path

    def hide(self, name: str) -> str:
        """A key or path as this pipeline spells it now: with aliases in place of secrets."""
        return self._aliased.hide(name) if self.source and self._aliased else name

    def keys_in(self, view: View, files: Iterable[FileInfo]) -> list[str]:
        """The keys as that view has them, whatever this pipeline has learnt of aliases before or since."""
        store = self.source.store
        if aliased := self._aliased:
            return [aliased.hide(store + aliased.real_path(file.path), view.aliases) for file in files]
        return [store + file.path for file in files]

    def add_aliases(self, view: View | None, keys: Iterable[str]) -> bool:
        """Comes before these keys are stored. True if that took a commit, so that `view` is old."""
        if not (view and self.source and self._aliased):
            return False
        from loadonce.engine.aliasing import add_aliases

        return add_aliases(self.ledger, view, map(self.hide, keys))

    def expect_aliases(self) -> None:
        """A config with no secrets pays for aliases only once it meets some."""
        if self.source and not self._aliased:
            self.source = self._with_aliases(self.source)
            self.selection.aliased = self._aliased

    def is_own(self, key: str) -> bool:
        """Whether a file is the table's or the manifest's, and so never input."""
        return (self._aliased.reveal(key) if self._aliased else key).startswith(self._own_prefixes)

    @property
    def _real_source(self) -> Source:
        return cast(Source, getattr(self.source, "real", self.source))

    def _with_aliases(self, source: Source) -> Source:
        from loadonce.sources.aliases import AliasedSource

        self._aliased = AliasedSource(source, self.config._secrets, self._table_aliases, lambda: self.places[0])
        return cast(Source, self._aliased)

    def _follow_aliases(self, view: View) -> None:
        self._table_aliases = view.aliases
        if self._aliased:
            self._aliased.of_table = view.aliases
        elif view.aliases and "source" in vars(self):
            self.expect_aliases()

    @cached_property
    def _own_prefixes(self) -> tuple[str, ...]:
        target = self.ledger.target
        table = self._as_keys(target.location)
        if any(place.startswith(table) for place in self.places):
            raise ConfigError(f"The source lies in the table {target.location}. Give the table a folder of its own.")
        return *table, *self._as_keys(target.state_location), *self._as_keys(f"{home().as_posix()}/manifests")

    def _as_keys(self, folder: str) -> tuple[str, ...]:
        """How the keys of a folder's files may start: `source_id` gives their store another name."""
        start, real = folder.rstrip("/") + "/", store_name(self.source.address)
        if real == self._real_source.store or not start.startswith(real):
            return (start,)
        return start, self._real_source.store + start.removeprefix(real)
