"""Signing in, by the link that `kbb serve` prints or with a token."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response
from starlette.datastructures import QueryParams

from service import auth
from service.bodies import read_small_body
from service.dashboard.pages import PageRoute, go_to, render
from service.problems import Problem

FORM_BYTES = 4096  # anyone may send this form, which holds one token

router = APIRouter(route_class=PageRoute)


@router.get("/sign-in")
async def sign_in_by_link(request: Request, ticket: str = "") -> Response:
    if not ticket:
        return render("sign_in.html", message=None)
    return await _sign_in(request, ticket, "That link was used, has expired, or belongs to another server.")


@router.post("/sign-in")
async def sign_in_by_token(request: Request) -> Response:
    form = QueryParams(await read_small_body(request, FORM_BYTES))
    return await _sign_in(request, form.get("token", ""), "That token is wrong, or its key was revoked.")


async def _sign_in(request: Request, credential: str, refusal: str) -> Response:
    response = go_to("/")
    try:
        await auth.sign_in(request, response, credential)
    except Problem:
        return render("sign_in.html", 401, message=refusal)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = go_to("/sign-in")
    auth.sign_out(request, response)
    return response
