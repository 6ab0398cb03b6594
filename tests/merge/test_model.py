"""Random histories, in random batches and arrival orders, against models that are a few lines long."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

import loadonce
from loadonce.engine.merging import slices
from tests.support.product import folder_config, ids, rows, write, write_ids

TABLE = "lake/events"


def disturb(chance, config):
    if Path(TABLE).exists() and chance.random() < 0.15:
        loadonce.maintain(config, retention_hours=0, orphan_hours=0)
    if chance.random() < 0.15:
        shutil.rmtree(os.environ["LOADONCE_HOME"], ignore_errors=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("policy", ["hold", "replace", "append", "ignore", "mode replace", "mode replace_on_new_data"])
def test_uploads_overwrites_growth_and_deletions(policy, seed):
    chance, numbers = random.Random(f"{policy}{seed}"), iter(range(10**6))
    mode = policy.removeprefix("mode ") if policy.startswith("mode") else "append"
    out = {"on_change": policy} if mode == "append" else {"latest_only": mode != "replace"}
    config, source, deliveries, current = folder_config(mode=mode, **out), {}, {}, []
    expected = []
    Path("drop").mkdir()
    for _ in range(8):
        for _ in range(chance.randint(1, 3)):
            name, action = (
                f"drop/{chance.choice('abcd')}.csv",
                chance.choice(["write", "write", "grow", "touch", "delete"]),
            )
            if action == "delete":
                source.pop(name, None)
                Path(name).unlink(missing_ok=True)
                continue
            earlier = source.pop(name, [])
            kept = [] if action == "write" else earlier
            source[name] = kept + [next(numbers) for _ in range(0 if action == "touch" and kept else 2)]
            write_ids(name, source[name], modified=next(numbers))
        loadonce.run(config)
        for name, content in source.items():
            versions = deliveries.setdefault(name, [])
            if content not in versions:
                current = content
                if versions and content[: len(versions[-1])] == versions[-1]:
                    versions.pop()
                versions.append(content)
        if mode == "replace":
            expected = [n for content in source.values() for n in content] or expected
        elif mode == "replace_on_new_data":
            expected = current
        else:
            kept = {"append": slice(None), "replace": slice(-1, None)}.get(policy, slice(1))
            expected = [n for versions in deliveries.values() for content in versions[kept] for n in content]
        assert (ids(TABLE) if Path(TABLE).exists() else []) == sorted(expected)
        disturb(chance, config)
    if policy == "hold":
        loadonce.retry(config, on_change="append")
        assert ids(TABLE) == sorted(n for versions in deliveries.values() for content in versions for n in content)


def random_change(chance, sequence):
    keys = [None, "a", "b", "c", "d"]
    change = {"op": chance.choices("IUDT", [8, 12, 4, 1])[0], "id": chance.choice(keys), "seq": sequence}
    if change["op"] == "U" and chance.random() < 0.3:
        change["old_id"] = chance.choice(keys[1:])
    return change | {name: chance.choice([None, f"{name}{sequence}"]) for name in "xy" if chance.random() < 0.6}


def replay(files):
    table = {}
    for name, changes in sorted(files.items()):
        if "full" in name:
            table.clear()
        for change in changes:
            if change["op"] == "T":
                table.clear()
            elif change["op"] == "D":
                table.pop(change["id"], None)
            else:
                before = table.pop(change.get("old_id", change["id"]), {})
                table[change["id"]] = before | {name: change[name] for name in ("seq", "x", "y") if name in change}
    return {key: (row["seq"], row.get("x"), row.get("y")) for key, row in table.items()}


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("order_by", ["seq", None])
def test_change_files_in_any_order(order_by, seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(slices, "SLICE_ROWS", 2)
    chance, files = random.Random(seed), {}
    for number in range(10):
        changes = [random_change(chance, number * 10 + row) for row in range(chance.randint(1, 6))]
        if chance.random() < 0.1:
            files[f"{number}_full.jsonl"] = [{"op": "I", "id": key, "seq": number * 10, "x": "full"} for key in "ab"]
        else:
            files[f"{number}.jsonl"] = changes
    options = {"op_column": "op", "old_keys": ["old_id"], "snapshot_pattern": r"_full\.jsonl", "order_by": order_by}
    config, arrived = folder_config(mode="merge", keys=["id"], **options), {}
    for name in chance.sample(sorted(files), len(files)):
        arrived[name] = files[name]
        # Some arrive cut short, and grow later.
        for part in [files[name][:1]] * (chance.random() < 0.2) + [files[name]]:
            path = write(f"drop/{name}", "".join(json.dumps(change) + "\n" for change in part))
            os.utime(path, (1, chance.randint(1, 99) if order_by else int(name[0]) + 1))
            if part is not files[name]:
                loadonce.run(config)
        if chance.random() < 0.6 or len(arrived) == len(files):
            assert loadonce.run(config).is_complete
            assert {row["id"]: (row["seq"], row.get("x"), row.get("y")) for row in rows(TABLE)} == replay(arrived)
            assert len(rows(TABLE)) == len(replay(arrived))
            if chance.random() < 0.3:
                loadonce.reload(config, chance.choice(sorted(arrived)))
            disturb(chance, config)
    assert {row["id"]: (row["seq"], row.get("x"), row.get("y")) for row in rows(TABLE)} == replay(files)
    assert loadonce.verify(config).is_sound
