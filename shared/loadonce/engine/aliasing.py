"""Adds aliases to a table's list, before any key that holds one is stored."""

from collections.abc import Iterable, Iterator

from loadonce.engine.ledger.transactions import Proposal, transact
from loadonce.engine.ledger.views import Ledger, View
from loadonce.engine.planning import retired
from loadonce.model import ALIASES, FileRecord, State
from loadonce.redaction import redact
from loadonce.sources.aliases import aliases_in, hide


def add_aliases(ledger: Ledger, view: View, keys: Iterable[str]) -> bool:
    """False if `view` has all that the keys need."""
    needed = aliases_in(keys)

    def propose(view: View) -> Proposal | None:
        new = [alias for alias in needed if alias not in view.aliases]
        if not new:
            return None
        return Proposal(ALIASES, records=list(_renamed(view, new)), carried={ALIASES: [*view.aliases, *new]})

    if set(needed) <= set(view.aliases):
        return False
    transact(ledger, propose)
    waiting = [file.key for file in ledger.manifest.waiting() if hide(file.key, needed) != file.key]
    ledger.manifest.drop_waiting(waiting)
    return True


def _renamed(view: View, aliases: list[str]) -> Iterator[FileRecord]:
    """The files that are known by their plain names move to the new ones. Their rows are not rewritten."""
    for record in view.scan():
        if (key := hide(record.key, aliases)) != record.key:
            origin = record.lineage[0] if record.rows or record.rejected else ""
            yield record._replace(key=key, origin=origin, error=redact(record.error))
            yield retired(record, State.MOVED)._replace(seen="")
