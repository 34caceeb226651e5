"""A request to a token endpoint, whose failures are told without the endpoint's own words.

Those may echo the request, and so the client's secret.
"""

import re
import ssl

from gatekeeper.model.errors import Unavailable

_KNOWN_CAUSES = re.compile(
    # OAuth's codes, and then what librdkafka and its curl say.
    r"invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type"
    r"|Could(n't| not) (resolve host|connect)|Failed to (connect|create JWT assertion)|timed out"
    r"|SSL certificate|Failed to decode JWT|Expected JSON (JWT )?response"
)


def known_cause(failure: str) -> str:
    """What may be repeated of it, to go at the end of a message."""
    found = _KNOWN_CAUSES.search(failure)
    return f" ({found[0]})" if found else ""


def request_token(
    url: str, form: str, login: tuple[str, str] | None, trust: ssl.SSLContext, timeout: float
) -> bytes:
    """The body of its answer to a form that is encoded already. Raises `Unavailable`."""
    import httpx  # Every Kafka client needs `known_cause`, and few need this.

    headers = {"accept": "application/json", "content-type": "application/x-www-form-urlencoded"}
    try:
        response = httpx.post(
            url, content=form, headers=headers, auth=login, verify=trust, timeout=timeout
        )
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        # The text of any other may quote the URL, or a line of the answer.
        said = str(error) if isinstance(error, httpx.ConnectError) else ""
        raise Unavailable(said or type(error).__name__) from None
    if not response.is_success:
        raise Unavailable(f"it answered {response.status_code}{known_cause(response.text)}")
    return response.content
