"""Bearer tokens, from a file that may change while the server runs."""

import hmac
import logging
import re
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


def read_tokens(path: Path) -> tuple[dict[bytes, datetime], list[str]]:
    """Each token with its expiry, and what is wrong with the lines that were left out."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as failure:
        return {}, [f"can't read it as UTF-8 text ({type(failure).__name__})"]
    tokens, problems = {}, []
    for number, line in enumerate(lines, 1):
        if not (words := re.sub(r"(^|\s)#.*", "", line).split(maxsplit=1)):
            continue
        token, *expiry = words
        if len(token) < SHORTEST_TOKEN or not token.isascii():
            problems.append(f"the token on line {number} needs {SHORTEST_TOKEN} or more ASCII characters")
            continue
        try:
            expires = datetime.fromisoformat(expiry[0].strip()) if expiry else NEVER
            tokens[token.encode()] = expires.replace(tzinfo=expires.tzinfo or UTC)
        except ValueError:
            problems.append(f"after the token on line {number}, give a time as 2030-01-31, or a comment after #")
    return tokens, problems if tokens or problems else ["it holds no token"]


class Tokens:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._tokens, self._problems = read_tokens(path)
        if self._problems:
            raise MasklightError(f"--token-file: {self._problems[0]}")

    @property
    def usable(self) -> bool:
        return any(datetime.now(UTC) < expires for expires in self._tokens.values())

    def refresh(self) -> None:
        """A bad line loses only its own token. The old ones never stay: the change may have been to revoke one."""
        self._tokens, problems = read_tokens(self._path)
        if problems and problems != self._problems:
            log.error("--token-file: %s; %d tokens are left", "; ".join(problems[:5]), len(self._tokens))
        self._problems = problems

    def admits(self, authorization: str) -> bool:
        scheme, _, sent = authorization.partition(" ")
        now, given = datetime.now(UTC), sent.strip().encode()
        valid = [hmac.compare_digest(token, given) and now < expires for token, expires in self._tokens.items()]
        return scheme.lower() == "bearer" and any(valid)


class TokenCheck(grpc.ServerInterceptor):
    """Refuses every RPC but health without a valid token, and before its request is read."""

    def __init__(self, tokens: Tokens, on_refusal: Callable[[str], None]) -> None:
        self._tokens = tokens
        self._on_refusal = on_refusal

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        method = handler_call_details.method
        authorization = dict(handler_call_details.invocation_metadata).get("authorization", "")
        if method.startswith(f"/{health.SERVICE_NAME}/") or self._tokens.admits(authorization):
            return continuation(handler_call_details)

        def refuse(requests: Iterator[bytes], context: grpc.ServicerContext) -> NoReturn:
            self._on_refusal(method)
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "the bearer token is missing, wrong or expired")

        return grpc.stream_stream_rpc_method_handler(refuse)
