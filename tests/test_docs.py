"""Checks that the manual's links, commands, imports and Python names are valid."""

import ast
import inspect
import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer.main

from goant import api
from goant.cli.main import app

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("[!.]*/README.md")), *MANUAL_PAGES]

parametrize_pages = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: str(page.relative_to(ROOT))
)


def read_prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def list_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def list_links(page):
    """Return the target file and anchor of each relative link."""
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page))
    ]


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_link_targets_and_anchors_exist(page):
    for target, anchor in list_links(page):
        assert target.exists(), target
        assert not anchor or anchor in list_anchors(target), f"{target}#{anchor}"


def test_readme_links_to_every_manual_page():
    linked_paths = {target for target, _ in list_links(ROOT / "README.md")}
    assert {page.resolve() for page in MANUAL_PAGES} <= linked_paths


@parametrize_pages
def test_commands_parse(page):
    script = "".join(list_code_blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?m)^goant .*", script):
        arguments = shlex.split(line.removesuffix("&"), comments=True)[1:]
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        # This validates the arguments without invoking the command.
        command.make_context(command.name, arguments)


@parametrize_pages
def test_example_imports_resolve(page):
    for block in list_code_blocks(page, "python"):
        for node in ast.walk(ast.parse(block)):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    resolve_name(f"{node.module}:{alias.name}")


@parametrize_pages
def test_qualified_names_resolve(page):
    for name in re.findall(r"`(?:with )?(goant(?:\.\w+)+)", read_prose(page)):
        resolve_name(name)


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_repository_paths_exist(page):
    pattern = r"`((?:goant|services|queen|tests|deploy|scripts|\.ci)/[\w./-]*)`"
    for path in re.findall(pattern, read_prose(page)):
        assert (ROOT / path).exists(), path


def test_api_table_matches_function_signatures():
    calls = re.findall(r"`(\w+)\(([^)]+)\)`", read_prose(ROOT / "docs/reference/python.md"))
    assert calls
    for name, parameters in calls:
        documented_names = set(re.findall(r"\w+", parameters))
        assert documented_names <= inspect.signature(getattr(api, name)).parameters.keys(), name
