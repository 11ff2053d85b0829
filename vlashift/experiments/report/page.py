"""The report's HTML page. This module gathers what it shows, and `page.html` lays that out."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from vlashift.envs import catalog
from vlashift.experiments.report.account import write_account
from vlashift.experiments.report.entries import Entry
from vlashift.experiments.results import display, summary
from vlashift.experiments.results.commands import suggest_refinement


def render_page(entries: Sequence[Entry], videos: Sequence[list[dict[str, Any]]], **content: Any) -> str:
    """Return the page's HTML, with its figures, videos and episodes embedded.

    Args:
        entries: The runs.
        videos: Each run's pairs of episodes, as `make_videos` gives them, with the `id` of their element.
        **content: The page's `warnings`, its formatted `tables`, its `figures` as SVG, and the `explorer`'s data.
    """
    script = files(__package__).joinpath("explorer.js").read_text(encoding="utf-8")
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template("page.html").render(
        policies=list(dict.fromkeys(entry.label for entry in entries)),
        runs=[_describe_run(entry) | {"videos": pairs} for entry, pairs in zip(entries, videos, strict=True)],
        script=script,
        script_digest=hashlib.sha256(script.encode()).digest(),
        **content,
    )


def _describe_run(entry: Entry) -> dict[str, Any]:
    """Return what the page shows of one run alone."""
    tasks = entry.tables["tasks"]
    premises = entry.tables["premises"]
    task_rows = tasks.assign(label=display.format_estimates(tasks, "success")).to_dict("records")
    opening, worst = write_account(entry)
    return {
        "label": entry.label,
        "folder": entry.run.folder,
        "versions": entry.run.versions,
        "caption": display.caption(entry.run),
        "opening": opening,
        "worst": worst,
        "warnings": summary.control_warnings(entry.episodes),
        "refine_command": suggest_refinement(entry.run, entry.episodes),
        "remarks": display.remarks(entry.run, entry.episodes),
        "conditions": display.format_conditions(entry.tables["conditions"]),
        "premises": display.format_premises(premises) if len(premises) else None,
        "tasks": catalog.short_names(tasks.task.unique()),
        "cells": {(row["task"], row["condition"]): row for row in task_rows},
    }
