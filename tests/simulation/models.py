"""What each mode promises, judged from the table's rows after every commit and once all is quiet."""

from collections import Counter, defaultdict

from tests.simulation.deliveries import MENDED_PATH
from tests.simulation.scheduler import require


def _values(row):
    values = {name: value for name, value in row.items() if value is not None and not name.startswith("_")}
    # A column that first arrives with no value in it becomes text.
    return values | ({"v": float(values["v"])} if "v" in values else {})


class FileModel:
    """For the modes in which the table is made of whole files."""

    def __init__(self, deliveries, out):
        self.deliveries, self.out = deliveries, out
        self.is_mended = False
        """Whether a reload or an unload of `MENDED_PATH` has begun."""
        self.loaded = {}
        """By path and version, the contents that have rows in the table."""
        self.ever = set()

    def committed(self, rows, records, started):
        groups, before = defaultdict(list), self.loaded
        for row in sorted(rows, key=lambda row: row["_source_row"]):
            groups[row["_source_file"].removeprefix(self.deliveries.source.store), row["_source_version"]].append(row)
        self.loaded = {place: self.deliveries.versions[place] for place in sorted(groups)}
        for place, content in self.loaded.items():
            found = tuple(map(_values, groups[place]))
            require(found == content.rows, f"{place} has the rows {found}, not {content.rows}")
        doubled = [identity for identity, times in Counter(row["id"] for row in rows).items() if times > 1]
        require(not doubled, f"the rows {doubled} are doubled")
        self.ever |= {row["id"] for row in rows}
        if self.loaded != before:
            self.changed(before, started)

    def settled(self):
        pass

    def bad_lines(self):
        return sorted(line for content in self.loaded.values() for line in content.bad_lines)

    def ids(self, path=None):
        return {row["id"] for (at, _), content in self.loaded.items() if path in (None, at) for row in content.rows}

    def is_strict(self, path):
        return not (self.is_mended and path == MENDED_PATH)

    def require_no_older_version(self, before):
        for path, version in self.loaded.keys() - before.keys():
            newer = [old for at, old in before if at == path and int(old) > int(version)]
            require(not newer, f"{path} went back from version {newer} to {version}")

    def require_one_version_each(self):
        require(len({path for path, _ in self.loaded}) == len(self.loaded), f"two versions are in: {[*self.loaded]}")


class Append(FileModel):
    def __init__(self, deliveries, out):
        super().__init__(deliveries, out)
        self.on_change = out["on_change"]
        self.held = {}

    def committed(self, rows, records, started):
        super().committed(rows, records, started)
        self.held |= {(path, content.family): content for path, content, record in records if record.state == "held"}

    def changed(self, before, started):
        if self.on_change != "append":
            self.require_one_version_each()
        if self.on_change == "replace":
            self.require_no_older_version(before)
        for (path, version), content in before.items():
            if self.is_strict(path) and not _ids(content) <= self.ids(path):
                later = [
                    each for (at, v), each in self.deliveries.versions.items() if at == path and int(v) > int(version)
                ]
                is_replaced = self.on_change == "replace" and (self.ids(path) or any(not each.rows for each in later))
                require(is_replaced, f"the rows of {path}, version {version}, are lost")

    def settled(self):
        for path, content in self.deliveries.current().items():
            found, wanted = self.ids(path), _ids(content)
            if content.kind == "broken":
                continue
            if self.on_change == "replace":
                require(found == wanted, f"{path} has {found}, not {wanted}")
            elif self.on_change == "append":
                require(found >= wanted, f"{path} has {found}, and lacks some of {wanted}")
            elif self.is_strict(path):
                is_left_out = self.on_change == "ignore" or self.held.get((path, content.family)) == content
                require(found >= wanted or (found and is_left_out), f"{path} is neither loaded nor held")
        for (path, _), content in self.held.items() if self.on_change == "append" else ():
            if self.is_strict(path) and content.kind != "broken":
                require(_ids(content) <= self.ids(path), f"a held version of {path} is lost")


class Replace(FileModel):
    def changed(self, before, started):
        self.require_one_version_each()
        self.require_no_older_version(before)
        for path, content in self.deliveries.unchanged_since(started).items():
            is_unload = self.is_mended and self.loaded.keys() == {each for each in before if each[0] != MENDED_PATH}
            if self.is_strict(path) and not is_unload:
                require(self.ids(path) == _ids(content), f"the swap left out {path}, which was there all along")

    def settled(self):
        current = self.deliveries.current()
        wanted = {identity for content in current.values() for identity in _ids(content)}
        require(not current or self.ids() == wanted, f"the table has {self.ids()}, not {wanted}")


class Latest(FileModel):
    def changed(self, before, started):
        require(len(self.loaded) <= 1, f"several snapshots are in: {[*self.loaded]}")
        self.require_no_older_version(before)
        if before and self.loaded:
            require(min(self.loaded)[0] >= min(before)[0], f"{min(self.loaded)} came after the newer {min(before)}")

    def settled(self):
        if current := self.deliveries.current():
            newest = max(current)
            # The rows of a newer file stay when that file is deleted.
            newer = {path for path, _ in self.deliveries.versions if path > newest}
            stayed = newer and {path for path, _ in self.loaded} <= newer
            require(stayed or self.ids() == _ids(current[newest]), f"the table is {[*self.loaded]}, not {newest}")


class AllNew(FileModel):
    def changed(self, before, started):
        self.require_one_version_each()
        self.require_no_older_version(before)

    def settled(self):
        for path, content in self.deliveries.current().items():
            require(_ids(content) <= self.ever, f"{path} never reached the table")


class Merge:
    """Receipts tell which versions were read before they were overwritten; the rows must be the fold of those."""

    def __init__(self, deliveries, out):
        self.deliveries, self.is_mended, self.ever = deliveries, False, set()
        self._merged = {}

    def committed(self, rows, records, started):
        for _, content, record in records:
            if record.state == "loaded":
                old = self._merged.get(content.family, (None, content))[1]
                require(len(old.rows) <= len(content.rows), f"{record.key} went back to a shorter version")
                self._merged[content.family] = record.version, content
                self.ever |= _ids(content)
            elif record.state == "unloaded" and self._merged.get(content.family, (None,))[0] == record.version:
                del self._merged[content.family]
        table = {}
        for row in sorted((row for _, each in self._merged.values() for row in each.rows), key=lambda row: row["id"]):
            if row["op"] == "T":
                table.clear()
            elif row["op"] == "D":
                table.pop(row["key"], None)
            else:
                table[row["key"]] = table.get(row["key"], {}) | {name: row[name] for name in row if name != "op"}
        found, wanted = sorted(map(_values, rows), key=lambda row: row["key"]), [table[key] for key in sorted(table)]
        require(found == wanted, f"the table is {found}, not {wanted}")

    def settled(self):
        for path, content in self.deliveries.current().items():
            merged = self._merged.get(content.family, (None, None))[1]
            # Two deliveries with no rows can have the same bytes, and the second is then rightly skipped.
            is_repeat = not content.rows and any(each.text == content.text for _, each in self._merged.values())
            require(content.kind == "broken" or merged == content or is_repeat, f"{path} was never merged")

    def bad_lines(self):
        return None


def _ids(content):
    return {row["id"] for row in content.rows}


MODES = {
    "hold": (Append, {"on_change": "hold"}),
    "swap": (Append, {"on_change": "replace"}),
    "add": (Append, {"on_change": "append"}),
    "ignore": (Append, {"on_change": "ignore"}),
    "replace": (Replace, {"mode": "replace"}),
    "latest": (Latest, {"mode": "replace_on_new_data", "latest_only": True}),
    "all_new": (AllNew, {"mode": "replace_on_new_data", "all_new": True}),
    "merge": (Merge, {"mode": "merge", "keys": ["key"], "order_by": "id", "op_column": "op"}),
}
