"""What all pages share: access, headers, templates, forms, and errors as HTML."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from service import auth, proxy
from service.bodies import read_small_body
from service.dashboard import words
from service.problems import Problem, as_problem, invalid

FORM_BYTES = 512 * 1024  # enough to name each of thousands of columns
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # with `no-referrer`, a form would send no Origin to check
    "Cache-Control": "no-store",
}

templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
templates.filters.update(words.FILTERS)
templates.globals["zip"] = zip


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(templates.get_template(template).render(values), status)


def go_to(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except Exception as error:
                response = _error_page(request, invalid(error) if isinstance(error, ValidationError) else error)
            return _finished(request, response)

        return handle_page


def _finished(request: Request, response: Response) -> Response:
    if (prefix := request.scope.get("root_path")) and isinstance(response, HTMLResponse):
        response.body = proxy.relink(bytes(response.body), prefix.encode())
        response.headers["Content-Length"] = str(len(response.body))
    response.headers.update(HEADERS)
    return response


async def not_found(request: Request, error: Exception) -> Response:
    """A browser gets a page, and any other client the API's problem."""
    if "text/html" not in request.headers.get("accept", ""):
        return as_problem(error).response()
    return _finished(request, _error_page(request, Problem(404, "not_found", "There is no page at this address.")))


def _error_page(request: Request, error: Exception) -> Response:
    """The script asks for the message alone, and shows it beside the form that the user filled in."""
    problem = as_problem(error)
    if "x-fragment" in request.headers:
        return render("_problem.html", problem.status_code, problem=problem)
    if problem.status_code == 401:
        asked = f"{quote(proxy.route_path(request.scope))}?{request.url.query}".removesuffix("?")
        return render("sign_in.html", 401, message=None, next=asked if request.method == "GET" else "/")
    return render("error.html", problem.status_code, problem=problem)


async def _authorize(request: Request) -> None:
    """A page needs the scope that its twin under /v1 does."""
    scope = auth.required_scope(request.method, f"/v1{proxy.route_path(request.scope)}")
    assert scope
    await auth.authorize(request, scope)


def page_router(prefix: str = "") -> APIRouter:
    """A router of pages for those who have signed in."""
    return APIRouter(prefix=prefix, route_class=PageRoute, dependencies=[Depends(_authorize)])


async def _read_form(request: Request) -> QueryParams:
    return await run_in_threadpool(QueryParams, await read_small_body(request, FORM_BYTES))


Form = Annotated[QueryParams, Depends(_read_form)]
