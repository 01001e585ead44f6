"""The dashboard: pages rendered on the server, over the same functions as the API."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from service.dashboard import asking, comparing, datasets, home, jobs, models, sign_in
from service.dashboard.pages import not_found


def install(app: FastAPI) -> None:
    for pages in (sign_in, home, datasets, asking, comparing, jobs, models):
        app.include_router(pages.router, include_in_schema=False)
    app.add_exception_handler(404, not_found)
    app.mount("/assets", StaticFiles(packages=[(__name__, "assets")]), name="assets")
