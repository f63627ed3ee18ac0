"""Answers a registry's demand for a login: with the password, or with a token that its service issues."""

import base64
import re
from collections.abc import Mapping

import requests


def answer(
    refusal: requests.Response,
    login: Mapping[str, str],
    session: requests.Session,
    timeout: tuple[float, float],
) -> str | requests.Response:
    """Return the Authorization header to try again with, or else the response that stands in the way."""
    challenge = refusal.headers.get("WWW-Authenticate", "")
    fields = {name.lower(): value for name, value in re.findall(r'(\w{1,20})="([^"]*)"', challenge)}
    pair = f"{login.get('username')}:{login.get('password')}".encode()
    basic = f"Basic {base64.b64encode(pair).decode()}" if "password" in login else None
    if not challenge.lower().startswith("bearer"):
        return basic or refusal
    realm = fields.get("realm", "")
    # A registry with TLS must not have the password sent in the clear.
    if not realm.startswith(("https://", refusal.url.partition("/")[0] + "//")):
        return refusal
    asked = {"service": fields.get("service"), "scope": fields.get("scope", "").split()}
    if "identitytoken" in login:
        grant = {
            "grant_type": "refresh_token",
            "refresh_token": login["identitytoken"],
            "client_id": "dlstrata",
        }
        issued = session.post(realm, data={**asked, **grant}, timeout=timeout)
    else:
        issued = session.get(realm, params=asked, headers={"Authorization": basic}, timeout=timeout)
    if not issued.ok:
        return issued if issued.status_code >= 500 or issued.status_code == 429 else refusal
    found = issued.json()
    token = isinstance(found, dict) and (found.get("token") or found.get("access_token"))
    return f"Bearer {token}" if token else refusal
