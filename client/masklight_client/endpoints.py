"""Where a client's calls go: its replicas, its credentials, and when a failed call is tried again."""

import itertools
import os
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import grpc

from masklight_client.addresses import is_local
from masklight_client.errors import REQUEST_ID, InvalidArgument, MasklightError, Overloaded
from masklight_client.requests import read_file

File = str | os.PathLike[str]

CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),  # or $http_proxy would get the images meant for a local server
    ("grpc.lb_policy_name", "round_robin"),  # over the addresses of one name, such as a headless Service's
    ("grpc.use_local_subchannel_pool", 1),  # so that a new client doesn't inherit another's back-off
    ("grpc.dns_min_time_between_resolutions_ms", 1000),  # the default, 30 s, outlasts all the retries
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.keepalive_time_ms", 30_000),  # notices a replica that has vanished during a long call
    ("grpc.http2.max_pings_without_data", 0),
]
FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 5.0  # seconds
# No call changes anything on the server, so any may be sent again. A server that is stopping cancels calls.
TRANSIENT = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


@dataclass(frozen=True, kw_only=True)
class Options:
    """`tls` trusts the system's authorities, and `ca` one of yours. `certificate` and `key` are for mutual TLS."""

    tls: bool = False
    ca: File | None = None
    certificate: File | None = None
    key: File | None = None
    token: str | None = field(default=None, repr=False)
    token_file: File | None = None  # read for each call, so that it can be rotated
    timeout: float | None = 600  # seconds for a call with all its retries, unless it gives its own
    retries: int = 6
    connections: int = 1  # to each replica; a server's processes each get only some of them


class Endpoints:
    def __init__(self, address: str | Sequence[str], grpc_module: Any, options: Options) -> None:
        addresses = [each.strip() for each in (address.split(",") if isinstance(address, str) else address)]
        if not (addresses and all(addresses)):
            raise InvalidArgument("address: give HOST:PORT, or several")
        if options.connections < 1:
            raise InvalidArgument("connections: give 1 or more")
        addresses *= options.connections
        if bool(options.certificate) != bool(options.key):
            raise InvalidArgument("certificate: mutual TLS needs both it and its key")
        self._options = options
        if options.tls or options.ca or options.certificate:
            files = {"ca": options.ca, "key": options.key, "certificate": options.certificate}
            credentials = grpc.ssl_channel_credentials(
                *(read_file(path, name) if path else None for name, path in files.items())
            )
            self.channels = [grpc_module.secure_channel(each, credentials, CHANNEL_OPTIONS) for each in addresses]
        elif (options.token or options.token_file) and not all(map(is_local, addresses)):
            raise InvalidArgument("token: it would cross the network in the clear; pass tls=True or ca=")
        else:
            self.channels = [grpc_module.insecure_channel(each, CHANNEL_OPTIONS) for each in addresses]
        self._turns = itertools.count(random.randrange(len(addresses)))

    def attempts(self, timeout: float | None, request_id: str | None) -> Attempts:
        turn, options = next(self._turns) % len(self.channels), self._options
        token = (
            read_file(options.token_file, "token_file").decode("utf-8-sig", "replace")
            if options.token_file
            else options.token
        )
        metadata = {"authorization": token and f"Bearer {token.strip()}", REQUEST_ID: request_id}
        for name, value in metadata.items():
            if value and not (value.isascii() and value.isprintable()):
                raise InvalidArgument(f"{'request_id' if name == REQUEST_ID else 'token'}: give one line of ASCII")
        return Attempts(
            self.channels[turn:] + self.channels[:turn],
            [(name, value) for name, value in metadata.items() if value],
            options.timeout if timeout is None else timeout,
            options.retries,
        )


class Attempts:
    """One call's tries, which share its deadline. Each replica gets a try before the first wait."""

    def __init__(
        self, channels: list[Any], metadata: list[tuple[str, str]], timeout: float | None, retries: int
    ) -> None:
        self._channels = channels
        self._metadata = metadata
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._retries = retries
        self._failures = 0

    @property
    def channel(self) -> Any:
        return self._channels[self._failures % len(self._channels)]

    @property
    def arguments(self) -> dict[str, Any]:
        return {"metadata": self._metadata, "timeout": self._deadline and self._deadline - time.monotonic()}

    def pause_after(self, error: MasklightError) -> float:
        """The seconds to wait before the next try. Raises the error if there is to be none."""
        self._failures += 1
        rounds, within_round = divmod(self._failures, len(self._channels))
        if not (isinstance(error, Overloaded) or error.code in TRANSIENT) or rounds > self._retries:
            raise error from None
        backoff = min(FIRST_BACKOFF * 2 ** min(rounds - 1, 10), LONGEST_BACKOFF)
        pause = 0 if within_round else max(backoff, getattr(error, "retry_after", 0)) * random.uniform(1, 1.5)
        if self._deadline and time.monotonic() + pause >= self._deadline:
            raise error from None
        return float(pause)
