"""Stands in for AWS's signer for MSK, with its interface and the tokens of our own issuer."""

import httpx


def generate_auth_token(region):
    """Gives the token, and its time of expiry in milliseconds."""
    url, name, secret = region.split()
    form = {"grant_type": "client_credentials"}
    response = httpx.post(url, data=form, auth=(name, secret), timeout=60)
    if not response.is_success:
        raise PermissionError(response.text)
    return response.json()["access_token"], response.json()["expires_at"] * 1000
