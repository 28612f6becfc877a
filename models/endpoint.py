"""An OpenAI-compatible endpoint: bounded calls, and errors that say what to do without quoting anyone."""

import asyncio
from http import HTTPStatus
from typing import Any, TypeVar

import openai
from prometheus_client import Counter

from ebbing.schemas import (
    EbbingError,
    Invalid,
    Misconfigured,
    Record,
    TurnFailed,
    Unavailable,
    decode,
    digest,
)

from .poison_requests import PoisonDetector

T = TypeVar("T")

CALLS = Counter("ebbing_llm_calls", "Calls to the LLM endpoint, by how they ended.", ["outcome"])
TOKENS = Counter("ebbing_llm_tokens", "Tokens that the LLM endpoint reported.", ["kind"])

_ABOUT_THE_REQUEST = {400, 413, 422}
_TRANSIENT = {408, 409, 425, 429}
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Usage(Record):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Denied(Unavailable):
    """The key, the model or the URL is wrong. At start that is fatal; later, turns wait for the fix."""

    def at_start(self) -> Misconfigured:
        return Misconfigured(str(self))


class Stumbled(Unavailable):
    """A timeout or a server error: usually an outage, but some inputs cause one every time."""


class BadRequest(Exception):
    """The request was refused, for its text or for its form. `detail` may echo the text."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"HTTP {status}")
        self.detail = detail


class Endpoint:
    def __init__(
        self,
        model: str,
        setting: str,
        api_key: str | None,
        base_url: str | None,
        max_in_flight: int,
        timeout: float,
    ) -> None:
        """`setting` is the variable that names the model."""
        self.model = model
        self._advice = f"set {setting} to a model that it has"
        self._timeout = timeout
        self._slots = asyncio.Semaphore(max_in_flight)
        self._poison = PoisonDetector()
        # Local servers need no key, but the client insists on one.
        self._client = openai.AsyncOpenAI(
            api_key=api_key or "none",
            base_url=base_url,
            timeout=None,
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(),  # the usual pool takes time quadratic in its connections
        )

    async def post(self, path: str, body: dict[str, Any], reply: type[T]) -> T:
        """Failures are counted here; what became of an answer is for the caller to count."""
        failure: Exception
        try:
            # The client's own timeout is per read, which a server that trickles would never reach.
            async with self._slots, asyncio.timeout(self._timeout):
                raw = await self._client.post(path, body={"model": self.model, **body}, cast_to=bytes)
            self._poison.answered()
            return decode(reply, raw)
        except TimeoutError:
            failure = Stumbled(f"the LLM endpoint did not answer within {self._timeout:g} s")
        except openai.APIConnectionError:
            failure = Unavailable(f"cannot reach the LLM endpoint at {self._client.base_url.host}")
        except openai.APIStatusError as error:
            failure = self._failure(error)
        except Invalid:
            failure = Denied(f"the answer to {path} is not the OpenAI API's; check OPENAI_BASE_URL")
        CALLS.labels("rejected" if isinstance(failure, BadRequest) else "unavailable").inc()
        if isinstance(failure, Stumbled) and self._poison.is_poison(digest(body)):
            failure = TurnFailed(f"{failure}, time after time, while it served others")
        # Raised out here so that the provider's error, which may echo a turn, is not chained to it.
        raise failure

    def refused_form(self, error: BadRequest) -> Denied:
        """Only for a request that held no user's text, since this repeats the provider's words."""
        return Denied(
            f"the LLM endpoint refuses every request for {self.model!r} ({self._advice}): "
            + error.detail[:300]
        )

    async def close(self) -> None:
        await self._client.close()

    def _failure(self, error: openai.APIStatusError) -> BadRequest | EbbingError:
        status = error.status_code
        answer = f"the LLM endpoint answered {status} {_PHRASES.get(status, '')}".rstrip()
        if status in _ABOUT_THE_REQUEST:
            return BadRequest(status, error.message)
        if error.code == "insufficient_quota":
            return Unavailable(f"{answer}: the account's quota is used up")
        if status in _TRANSIENT or status >= 500:
            return Stumbled(answer) if status >= 500 else Unavailable(answer)
        if status == 401:
            return Denied(f"{answer}: check OPENAI_API_KEY")
        if status in (402, 403):
            return Denied(f"{answer}: OPENAI_API_KEY may not use the model {self.model!r}: {self._advice}")
        return Denied(f"{answer}: it has no model {self.model!r}: {self._advice}, or check OPENAI_BASE_URL")
