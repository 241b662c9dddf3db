"""The way to a remote model: its transport, and the retries of what fails on the way."""

import importlib.util
import random
import re
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from masklight.backends.remote.protocol import Transient, Transport
from masklight.contract.keys import CREDENTIAL_FILES, Contract
from masklight.core.call import POLL_SECONDS, checkpoint
from masklight.core.errors import EndpointUnavailable, MasklightError, ModelError

FORMS = re.compile(r"https?://[^/@?#]+(/[^?#]*)?/v2/models/[^/?#]+[^?#]*|grpcs?://[^/@?#]+/[^/?#]+[^?#]*")
LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
BACKOFF = (0.1, 0.2, 0.4, 0.8, 1.6)  # seconds before each retry
REST = 1  # seconds for which an endpoint that was given up on fails at once, so that calls don't pile up


class Endpoint:
    def __init__(self, keys: Contract) -> None:
        self.transport = _open_transport(keys)
        self._down: tuple[float, str] = (0, "")  # until when, and why

    def ask[Result](self, request: Callable[[Transport], Result]) -> Result:
        """Inference has no side effects, so any request may be sent again."""
        deadline = time.monotonic() + self.transport.timeout
        for pause in (*BACKOFF, 0):
            if time.monotonic() < self._down[0]:
                break
            try:
                return request(self.transport)
            except MasklightError:
                raise
            except Transient as failure:
                if not pause or time.monotonic() > deadline:
                    self._down = (time.monotonic() + REST, str(failure))
                    break
                _wait(pause * random.uniform(0.75, 1.25))
            except (ValueError, KeyError, TypeError, AttributeError) as failure:
                raise ModelError(f"endpoint: its answer isn't of the Open Inference Protocol: {failure!r}") from None
        raise EndpointUnavailable(f"endpoint: it doesn't answer: {self._down[1]}")


def _wait(seconds: float) -> None:
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, POLL_SECONDS))
        checkpoint()


def _open_transport(keys: Contract) -> Transport:
    url = keys.endpoint or ""
    if not FORMS.fullmatch(url):
        raise ModelError(
            'endpoint: give "http://HOST:PORT/v2/models/NAME" or "grpc://HOST:PORT/NAME", with https or grpcs for '
            "TLS, and any token in token_file"
        )
    for key in CREDENTIAL_FILES:
        if (file := getattr(keys, key)) and not Path(file).is_file():
            raise ModelError(f"{key}: there is no file {Path(file).name!r}")
    if bool(keys.certificate) != bool(keys.key):
        raise ModelError("certificate: give it together with its key")
    address = urlsplit(url)
    tls = address.scheme.endswith("s") or bool(keys.ca or keys.certificate)
    if address.scheme == "http" and tls:
        raise ModelError("endpoint: ca and certificate are for TLS; begin it with https://")
    if keys.token_file and not (tls or LOOPBACK.fullmatch(address.hostname or "")):
        raise ModelError("token_file: the token would travel unencrypted; begin the endpoint with https:// or grpcs://")
    if address.scheme.startswith("grpc"):
        from masklight.backends.remote.grpc import GrpcTransport

        return GrpcTransport(url, keys, tls=tls)
    if not all(map(importlib.util.find_spec, ("urllib3", "orjson"))):
        raise ModelError("endpoint: HTTP needs the extra: pip install 'masklight[remote]'")
    from masklight.backends.remote.http import HttpTransport

    return HttpTransport(url, keys)
