"""What a route has of the call that it answers."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from plait._routes.requests import Fields

Result = TypeVar("Result")


class Call(Protocol):
    model: str
    fields: Fields
    # What was uploaded, on the routes for audio.
    file: bytes

    def emit(self, event: str) -> None:
        """Sends a part of a stream."""

    def run(self, inputs: dict[str, Any], output: str) -> Awaitable[Any]:
        """Has the server run the encoder. If that fails, the server ends the call."""

    async def compute(self, work: Callable[[], Result], *, may_wait: bool = False) -> Result:
        """Runs work that grows with the body, or may wait, without holding up other calls."""
