"""The dashboard: pages rendered on the server, over the same functions as the API."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from service.dashboard import datasets, home, jobs, models, sign_in


def install(app: FastAPI) -> None:
    for pages in (sign_in, home, datasets, jobs, models):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/assets", StaticFiles(packages=[(__name__, "assets")]), name="assets")
