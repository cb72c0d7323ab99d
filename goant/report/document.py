"""A self-contained HTML document: inline styles, scripts and data, and no external resources.

An import map embeds each ES module as a `data:` URL, so the scripts need no build step.
"""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from html import escape
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import jinja2


@dataclass(frozen=True)
class Document:
    """An HTML document, and the content security policy that it also declares in its head."""

    html: str
    content_security_policy: str


@dataclass(frozen=True)
class PageTemplate:
    """A page's CSS and JavaScript, with a content security policy that allows no other code.

    Attributes:
        entry_point: The specifier of the module to run, such as `#report/standalone.js`.
        packages: For each specifier prefix besides `#report`, the package whose `assets` directory
            holds its modules and style sheets.
        connect: The policy's `connect-src` value.
    """

    entry_point: str
    packages: Mapping[str, str] = field(default_factory=dict)
    connect: str = "'none'"

    @cached_property
    def style(self) -> str:
        return "\n".join(source for _, source in self._iter_sources(".css"))

    @cached_property
    def import_map(self) -> str:
        imports = {
            specifier: "data:text/javascript;base64,"
            + base64.b64encode(f"{source}//# sourceURL={specifier[1:]}".encode()).decode()
            for specifier, source in self._iter_sources(".js")
        }
        return json.dumps({"imports": imports})

    def render_document(self, title: str, report: Mapping[str, Any] | None = None) -> Document:
        """Return the document, with the report data `report` embedded as JSON."""
        # Only `<` can end a script element early, and its JSON escape decodes to the same text.
        report_json = serialize_report(report).replace("<", "\\u003c") if report else ""
        # Imports inherit a nonce, but not a hash. No text can contain its own digest, so this
        # nonce is as hard to inject as a random one, and the output is reproducible.
        nonce = _compute_digest(self.import_map + title + report_json)
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; "
            f"style-src 'sha256-{_compute_digest(self.style)}'; img-src data:; "
            f"connect-src {self.connect}; "
            "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        )
        html = _load_html_template().render(
            page=self, policy=policy, nonce=nonce, title=title, report=report, data=report_json
        )
        return Document(html, policy)

    def _iter_sources(self, suffix: str) -> Iterator[tuple[str, str]]:
        for prefix, package in {"#report": "goant.report", **self.packages}.items():
            yield from _iter_files(files(package) / "assets", prefix, suffix)


_REPORT_TEMPLATE = PageTemplate("#report/standalone.js")


def serialize_report(report: Mapping[str, Any]) -> str:
    """Return the report data `report` as compact JSON."""
    text = json.dumps(report, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # A directory name can contain surrogates, which UTF-8 cannot encode.
    return text.encode(errors="replace").decode()


def render_report(report: Mapping[str, Any]) -> Document:
    """Return the standalone document for the report data `report`."""
    return _REPORT_TEMPLATE.render_document(f"{report['title']} · GoAnt report", report)


def render_iframe(document: str) -> str:
    """Wrap `document` in a sandboxed iframe, which isolates its styles from a notebook's."""
    return (
        f'<iframe title="GoAnt report" sandbox="allow-scripts" srcdoc="{escape(document)}" '
        'style="width:100%;height:820px;border:1px solid #d9dee5;border-radius:8px"></iframe>'
    )


def _iter_files(directory: Traversable, prefix: str, suffix: str) -> Iterator[tuple[str, str]]:
    """Yield the path after `prefix` and the text of each file with `suffix`, in name order."""
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _iter_files(entry, f"{prefix}/{entry.name}", suffix)
        elif entry.name.endswith(suffix):
            yield f"{prefix}/{entry.name}", entry.read_text("utf-8")


@cache
def _load_html_template() -> jinja2.Template:
    source = (files("goant.report") / "assets" / "page.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True)


def _compute_digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode(errors="replace")).digest()).decode()
