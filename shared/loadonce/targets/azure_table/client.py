"""The requests that the target makes of one table."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any
from urllib.parse import quote

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, HttpResponseError, ServiceRequestError, ServiceResponseError
from azure.data.tables import TableEntity, UpdateMode
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from loadonce import clock
from loadonce.parallel import chunked
from loadonce.storage.azure import AzureAccount, error_cause, error_code
from loadonce.storage.vault import StorageError
from loadonce.targets.azure_table.entities import Entity
from loadonce.targets.base import RefusedError

Operation = tuple[str, Entity, dict[str, Any]]

TRANSACTION_ENTITIES = 100
_TRIES_MAX = 8
_THROTTLED = (429, 503)
_OUTCOME_UNKNOWN = (408, 500, 502, 504)
_RACED = (404, 409, 412)
_REFUSED = (400, 413)
_KEY_BYTES_MAX = 1024
# A filter takes 15 comparisons, and its URL is limited too.
_KEYS_A_QUERY = 12
_KEY_BYTES_A_QUERY = 4000


def put(entity: Entity, old: TableEntity | None) -> Operation:
    """Only if the entity is still as it was read."""
    if old is None:
        return "create", entity, {"response_preference": "return-no-content"}
    return "update", entity, {"mode": UpdateMode.REPLACE, **_unchanged(old)}


def delete(old: TableEntity) -> Operation:
    return "delete", {"PartitionKey": old["PartitionKey"], "RowKey": old["RowKey"]}, _unchanged(old)


def _unchanged(old: TableEntity) -> dict[str, Any]:
    return {"etag": old.metadata["etag"], "match_condition": MatchConditions.IfNotModified}


class Client:
    """Thread-safe."""

    def __init__(self, account: AzureAccount, table: str) -> None:
        self.location = f"azure-table://{account.name}/{table.lower()}"
        self._table = account.table_client(table)

    def is_empty(self) -> bool | None:
        """None if there is no table."""
        with self._translated(), _unless("TableNotFound"):
            return next(self._table.list_entities(select=["RowKey"], results_per_page=1), None) is None
        return None

    def create(self) -> None:
        with self._translated(), _unless("TableAlreadyExists"):
            self._table.create_table()

    def query(
        self, condition: str = "", *, select: list[str] | None = None, page: int = 1000, **values: str
    ) -> Iterator[TableEntity]:
        """`@name` in the condition stands for a value. The SDK wants spaces around it."""
        with self._translated():
            if condition:
                yield from self._table.query_entities(
                    condition, parameters=values, select=select, results_per_page=page
                )
            else:
                yield from self._table.list_entities(select=select, results_per_page=page)

    def read(self, partition: str, row_keys: Collection[str]) -> dict[str, TableEntity]:
        """Neighbouring keys take one request; scattered ones, one for each dozen."""
        # A change may name an old key that no entity can have, and that no URL can hold.
        possible = (
            key for key in row_keys if max(map(len, map(_in_service_order, (partition, key)))) <= _KEY_BYTES_MAX
        )
        wanted, found = sorted(possible, key=_in_service_order), []
        between = "PartitionKey eq @partition and RowKey ge @first and RowKey le @last"
        if len(wanted) > _KEYS_A_QUERY:
            limit = min(2 * len(wanted), 1000)
            near = self.query(between, page=limit, partition=partition, first=wanted[0], last=wanted[-1])
            found = list(islice(near, limit))
            reached = _in_service_order(found[-1]["RowKey"] if len(found) == limit else wanted[-1])
            wanted = [key for key in wanted if _in_service_order(key) > reached]
        longest = max((len(quote(key)) for key in wanted), default=1)
        for keys in chunked(wanted, max(1, min(_KEYS_A_QUERY, _KEY_BYTES_A_QUERY // longest))):
            values: dict[str, Any] = {f"key{number}": key for number, key in enumerate(keys)}
            among = " or ".join(f"RowKey eq @{name}" for name in values)
            values |= {"partition": partition, "first": keys[0], "last": keys[-1]}
            # The range spares the service a scan of the whole partition.
            scope = between if len(keys) > 1 else "PartitionKey eq @partition"
            found += self.query(f"{scope} and ( {among} )", **values)
        return {entity["RowKey"]: entity for entity in found if entity["RowKey"] in row_keys}

    def submit(self, operations: Sequence[Operation], on_lost: Callable[[], None] = lambda: None) -> bool:
        """One transaction. False if an entity was not as expected, perhaps through a repeat of this request."""

        def may_pass(error: BaseException) -> bool:
            status = getattr(error, "status_code", None)
            if isinstance(error, ServiceRequestError | ServiceResponseError) or status in _OUTCOME_UNKNOWN:
                on_lost()
                return True
            return status in _THROTTLED

        retrying = Retrying(
            retry=retry_if_exception(may_pass),
            wait=wait_random_exponential(0.5, max=30),
            stop=stop_after_attempt(_TRIES_MAX),
            sleep=clock.sleep,
            reraise=True,
        )
        with self._translated():
            try:
                # The SDK's own retries would hide that a request may still be on its way.
                retrying(self._table.submit_transaction, operations, retry_total=0)
            except HttpResponseError as error:
                if error.status_code in _RACED and "Table" not in error_code(error):
                    return False
                if error.status_code in _REFUSED:
                    raise RefusedError(f"{self.location} refuses a row: {error_cause(error)}") from error
                raise
        return True

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except AzureError as error:
            remedy = (
                "Azure takes a minute or more to delete a table; run again then."
                if error_code(error) == "TableBeingDeleted"
                else "Check the account, and that the credentials may use Table Storage."
            )
            raise StorageError(f"Cannot use {self.location}: {error_cause(error)} {remedy}") from error


@contextmanager
def _unless(code: str) -> Iterator[None]:
    try:
        yield
    except HttpResponseError as error:
        if error_code(error) != code:
            raise


def _in_service_order(key: str) -> bytes:
    return key.encode("utf-16-be")
