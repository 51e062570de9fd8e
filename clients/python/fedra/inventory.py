"""The tables that `fedra sites --json` gives: the sites' data sets, and their data dictionaries."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

Inventory = dict[str, Any]


def _data_sets(inventory: Inventory) -> Iterator[tuple[str, dict[str, Any]]]:
    for site in inventory["sites"]:
        yield from ((site["name"], data_set) for data_set in site.get("data_sets") or [] if data_set["ok"])


def data_sets(inventory: Inventory) -> pd.DataFrame:
    rows = [
        {"data_set": own["name"], "site": site, "rows": own["rows"], "columns": own["columns"], **own["policy"]}
        for site, own in _data_sets(inventory)
    ]
    return pd.DataFrame(rows).set_index(["data_set", "site"]).sort_index()


def dictionary(inventory: Inventory) -> pd.DataFrame:
    """A row for each column. Where the sites differ, a cell has all that they say."""
    said: dict[tuple[str, str], list[dict[str, Any]]] = {}
    spellings: dict[tuple[str, str], tuple[str, str]] = {}
    for site, data_set in _data_sets(inventory):
        for column in data_set["dictionary"]:
            names = (data_set["name"], column["name"])
            key = spellings.setdefault((names[0].lower(), names[1].strip().lower()), names)
            said.setdefault(key, []).append(column | {"site": site})

    def joined(entries: list[dict[str, Any]], key: str) -> str:
        return " / ".join(dict.fromkeys(entry[key] for entry in entries if entry[key]))

    rows = [
        {
            "type": joined(entries, "type"),
            "categories": list(dict.fromkeys(name for entry in entries for name in entry["categories"])),
            "unit": joined(entries, "unit"),
            "description": joined(entries, "description"),
            "sites": [entry["site"] for entry in entries],
        }
        for entries in said.values()
    ]
    return pd.DataFrame(rows, index=pd.MultiIndex.from_tuples(list(said), names=["data_set", "column"]))


def is_cohort(inventory: Inventory) -> bool:
    return any(site.get("cohort") for site in inventory["sites"])
