"""Failures, classified by what should follow. Adapters translate library errors into these.

A message names the place, the cause and the remedy, and is shown to users as it is.
"""

from loadonce.redaction import redact


class LoadonceError(Exception):
    """The work cannot go on until someone acts: wrong credentials, a missing source, a damaged table."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class ConfigError(LoadonceError):
    """A config, option or setting is wrong."""


class MissingColumnError(ConfigError):
    """A filter uses a column that its input lacks. Another file of the load may yet have it."""


class BadFileError(LoadonceError):
    """This version of a file can never be read with these settings. The engine adds the file's name."""


class UnclearHeaderError(BadFileError):
    """Only the user can tell whether the file's first row is its header."""


class FileUnavailableError(LoadonceError):
    """One file cannot be read for now (archived, locked, connection lost). A later run tries again."""


class FileChangedError(LoadonceError):
    """The file is no longer the version that was listed, or it is gone."""


class CommitConflictError(LoadonceError):
    """Another writer changed the table first. Starting again from a new snapshot is safe."""


class ManifestError(LoadonceError):
    """The manifest cannot be read or written. The table is not harmed."""


class FormatVersionError(LoadonceError):
    def __init__(self, what: str, version: object) -> None:
        super().__init__(f"{what} has format version {version}, from a newer loadonce. Upgrade loadonce.")
