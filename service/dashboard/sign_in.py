"""Signing in, by the link that `kbb serve` prints or with a token."""

from __future__ import annotations

import re

from fastapi import APIRouter, Request, Response
from starlette.datastructures import QueryParams

from service import auth
from service.bodies import read_small_body
from service.dashboard.pages import PageRoute, go_to, render
from service.problems import Problem

FORM_BYTES = 4096  # anyone may send this form, which holds one token and the page that was asked for
OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")  # and so no other site's

router = APIRouter(route_class=PageRoute)


@router.get("/sign-in")
async def sign_in_by_link(request: Request, ticket: str = "") -> Response:
    """A browser that came from another site would not send the cookie after a redirect, so a page sends it on."""
    if not ticket:
        return render("sign_in.html", message=None, next="/")
    was_clicked = "text/html" in request.headers.get("accept", "") and request.headers.get("sec-fetch-site") != "none"
    welcome = render("signed_in.html") if was_clicked else go_to("/")
    return await _sign_in(request, ticket, welcome, "That link was used, has expired, or belongs to another server.")


@router.post("/sign-in")
async def sign_in_by_token(request: Request) -> Response:
    form = QueryParams(await read_small_body(request, FORM_BYTES))
    page = form["next"] if OWN_PAGE.fullmatch(form.get("next", "")) else "/"
    refusal = "That token is wrong, or its key was revoked."
    return await _sign_in(request, form.get("token", ""), go_to(page), refusal, page)


async def _sign_in(request: Request, credential: str, welcome: Response, refusal: str, page: str = "/") -> Response:
    try:
        await auth.sign_in(request, welcome, credential)
    except Problem:
        return render("sign_in.html", 401, message=refusal, next=page)
    return welcome


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = go_to("/sign-in")
    auth.sign_out(request, response)
    return response
