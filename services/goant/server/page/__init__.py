"""The web page at the server's root. It reuses the report's modules and calls the REST routes."""

from functools import cache

from goant.api.reporting import Document, PageTemplate


@cache
def render_page() -> Document:
    return PageTemplate("#page/app.js", {"#page": __name__}, "'self'").render_document("GoAnt")
