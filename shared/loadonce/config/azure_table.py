"""`out: {type: azure_table}`: a table in Azure Table Storage."""

import hashlib
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from loadonce.config.outputs import AzureCredentials, OutputOptions

_TABLE_NAME = re.compile(r"(?!(?i:tables)$)[A-Za-z][A-Za-z0-9]{2,62}")
# Neither a name that `table_name_for` could give another folder, nor one of loadonce's own tables.
_TAKEN = re.compile(r"loadonce.*|.*x[0-9a-f]{12}")


def table_name_for(folder: str) -> str:
    """A valid table name that no other folder gets. The service ignores case, so capitals count as odd."""
    if _TABLE_NAME.fullmatch(folder) and folder.islower() and not _TAKEN.fullmatch(folder):
        return folder
    letters = re.sub(r"[^a-z0-9]", "", folder.lower()).lstrip("0123456789")[:50]
    return f"{letters}x{hashlib.sha256(folder.encode(errors='surrogatepass')).hexdigest()[:12]}"


def _table_name(name: str) -> str:
    if not _TABLE_NAME.fullmatch(name):
        raise ValueError("a table's name is 3 to 63 letters or digits, starts with a letter, and is not `tables`")
    return name


Columns = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class AzureTableTarget(OutputOptions, AzureCredentials):
    type: Literal["azure_table"]
    table: Annotated[str, AfterValidator(_table_name)]
    """The table. It is created if it is missing."""
    partition_key: Columns = []
    """The columns that make the PartitionKey. Unset: the file version, or a hash of the row key."""
    row_key: Columns = []
    """The columns that make the RowKey. Unset: the file version and row, or in a merge `keys`."""
    state_path: str | None = None
    """The folder or URL for receipts and staged rows. Unset: in an Azure warehouse, or else this account."""
    parallel_writes: Annotated[int, Field(ge=1, le=64)] = 8
    """How many transactions are sent at once."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.mode != "merge":
            return self
        if not self.keys:
            raise ValueError("`mode: merge` needs keys, the columns that identify a row")
        partition, row = ({name.lower() for name in names} for names in self.key_columns())
        if partition | row != {name.lower() for name in self.keys}:
            raise ValueError("in a merge, partition_key and row_key together must be the columns of keys")
        return self

    def key_columns(self) -> tuple[list[str], list[str]]:
        """Those of the PartitionKey and of the RowKey."""
        in_partition = {name.lower() for name in self.partition_key}
        others = [name for name in self.keys if name.lower() not in in_partition]
        return self.partition_key, self.row_key or others or self.keys
