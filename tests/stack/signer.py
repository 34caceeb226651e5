"""Stands in for AWS's signer for MSK, with its interface and the tokens of our own issuer."""

import httpx


def generate_auth_token(region):
    """Gives the token, and its time of expiry in milliseconds."""
    url, name, secret = region.split()
    response = httpx.post(url, data={"grant_type": "client_credentials"}, auth=(name, secret))
    if not response.is_success:
        raise PermissionError(response.text)
    return response.json()["access_token"], response.json()["expires_at"] * 1000
