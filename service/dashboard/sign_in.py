"""Signing in, by the link that `kbb serve` prints or with a token."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from service import auth
from service.dashboard.pages import Form, PageRoute, go_to, render
from service.problems import Problem

router = APIRouter(route_class=PageRoute)


@router.get("/sign-in")
async def sign_in_by_link(request: Request, ticket: str = "") -> Response:
    if not ticket:
        return render("sign_in.html", message=None)
    return await _sign_in(request, ticket, "That link was used, has expired, or belongs to another server.")


@router.post("/sign-in")
async def sign_in_by_token(request: Request, form: Form) -> Response:
    return await _sign_in(request, form.get("token", ""), "That token is wrong, or its key was revoked.")


async def _sign_in(request: Request, credential: str, refusal: str) -> Response:
    response = go_to("/")
    try:
        await auth.sign_in(request, response, credential)
    except Problem:
        return render("sign_in.html", 401, message=refusal)
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = go_to("/sign-in")
    response.delete_cookie(auth.COOKIE)
    return response
