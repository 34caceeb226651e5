"""The `signing` section."""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from gatekeeper.config.http import Secret
from gatekeeper.model.base import Section

# One file may serve the worker and the operators, each of whom sets one variable of the two.
_Optional = Annotated[Secret | None, BeforeValidator(lambda given: given or None)]


class SigningSettings(Section):
    key: _Optional = None
    """The worker's own. With it, whoever signs nothing may report a shape and do no more."""
    other_keys: tuple[Secret, ...] = ()
    """Also taken for the worker's, so that `key` can be changed one worker at a time."""
    enforce: bool = True
    """False while the key is being rolled out: workers sign, and still obey whoever does not."""
    token: _Optional = None
    """A client's own, of the worker's `http.tokens`. It gives the client that name and role."""

    @model_validator(mode="after")
    def _signs_as_one(self) -> Self:
        if self.key and self.token:
            raise ValueError("key is for the worker and token for its clients; give one of them")
        return self
