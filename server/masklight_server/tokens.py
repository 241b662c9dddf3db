"""Bearer tokens, from a file that may change while the server runs."""

import hmac
import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health

from masklight import MasklightError

log = logging.getLogger(__name__)

NEVER = datetime.max.replace(tzinfo=UTC)
SHORTEST_TOKEN = 8


def read_tokens(path: Path) -> dict[bytes, datetime]:
    """Each line is a token, and may end in the time at which it expires."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as failure:
        raise MasklightError(f"--token-file: can't read it as UTF-8 text ({type(failure).__name__})") from None
    tokens = {}
    for number, line in enumerate(lines, 1):
        token, *expiry = line.split(maxsplit=1) or ["#"]
        if token.startswith("#"):
            continue
        if len(token) < SHORTEST_TOKEN or not token.isascii():
            raise MasklightError(
                f"--token-file: the token on line {number} needs {SHORTEST_TOKEN} or more ASCII characters"
            )
        try:
            expires = datetime.fromisoformat(expiry[0].strip()) if expiry else NEVER
        except ValueError:
            raise MasklightError(f"--token-file: after the token on line {number}, give a time as 2030-01-31") from None
        tokens[token.encode()] = expires.replace(tzinfo=expires.tzinfo or UTC)
    return tokens


class TokenCheck(grpc.ServerInterceptor):
    """Refuses every RPC but health without a valid token, and before its request is read."""

    def __init__(self, path: Path, on_refusal: Callable[[str], None]) -> None:
        self._path = path
        self._on_refusal = on_refusal
        self._tokens = read_tokens(path)
        if not self._tokens:
            raise MasklightError("--token-file: it holds no token")
        self._problem = ""

    def refresh(self) -> None:
        """A file that can't be read admits no one: it may have been changed to revoke a token."""
        try:
            self._tokens, self._problem = read_tokens(self._path), ""
        except MasklightError as failure:
            if self._problem != str(failure):
                log.error("refusing all calls: %s", failure)
            self._tokens, self._problem = {}, str(failure)

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        method = handler_call_details.method
        if method.startswith(f"/{health.SERVICE_NAME}/") or self._admits(
            dict(handler_call_details.invocation_metadata)
        ):
            return continuation(handler_call_details)

        def refuse(requests: Iterator[bytes], context: grpc.ServicerContext) -> NoReturn:
            self._on_refusal(method)
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "the bearer token is missing, wrong or expired")

        return grpc.stream_stream_rpc_method_handler(refuse)

    def _admits(self, metadata: dict[str, str]) -> bool:
        scheme, _, sent = metadata.get("authorization", "").partition(" ")
        now, given = datetime.now(UTC), sent.strip().encode()
        valid = [hmac.compare_digest(token, given) and now < expires for token, expires in self._tokens.items()]
        return scheme.lower() == "bearer" and any(valid)
