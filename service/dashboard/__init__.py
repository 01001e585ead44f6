"""The dashboard: pages rendered on the server, over the same functions as the API."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Add the pages to `app`."""
