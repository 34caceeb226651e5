"""A config for the commands on exports, and ways to read their reports."""

from pathlib import Path

import yaml


def configure(shop, sections=None, **export):
    Path("gatekeeper.yaml").write_text(yaml.safe_dump(shop.settings(sections, **export)))


def by_table(report, member="outcome"):
    """Of a pattern's report, by the last part of each id."""
    return {entry["table"].rpartition(".")[2]: entry[member] for entry in report["tables"]}


def files(directory="out"):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}
