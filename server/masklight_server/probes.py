"""HTTP beside the gRPC port: probes that anyone may call, and Prometheus's metrics, which may need credentials.

The one port speaks both plain HTTP, for the kubelet, and TLS, so that a scraper's token never travels in the clear.
"""

import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from socketserver import TCPServer
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from masklight import MasklightError
from masklight_client.addresses import is_loopback
from masklight_server.credentials import Credentials
from masklight_server.settings import Settings
from masklight_server.tls import Certificates
from masklight_server.tokens import Tokens

TIMEOUT_SECONDS = 10
TLS_HANDSHAKE = b"\x16"
CONNECTION = "masklight.connection"


@dataclass(frozen=True)
class Guard:
    """Asks of a scraper what the gRPC port asks of a caller."""

    tokens: Tokens | None = None
    certificates: Certificates | None = None

    def admits(self, environ: Mapping[str, Any]) -> bool:
        connection = environ[CONNECTION]
        secured = isinstance(connection, ssl.SSLSocket)
        if self.certificates and self.certificates.mutual and not (secured and connection.getpeercert()):
            return False
        if not self.tokens:
            return True
        private = secured or not self.certificates or is_loopback(environ["REMOTE_ADDR"])
        return private and self.tokens.admits(environ.get("HTTP_AUTHORIZATION", ""))


class _Handler(WSGIRequestHandler):
    timeout = TIMEOUT_SECONDS

    def get_environ(self) -> dict[str, Any]:
        return super().get_environ() | {CONNECTION: self.connection}

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each scrape would drown the log."""


class MetricsServer(ThreadingWSGIServer):
    metrics_url: str


def serve_http(
    settings: Settings, registry: CollectorRegistry, probes: Mapping[str, Callable[[], bool]], credentials: Credentials
) -> MetricsServer:
    """`probes` has a check for each probe's path."""
    host, port, certificates = settings.host, settings.metrics_port or 0, credentials.certificates
    guard = Guard() if is_loopback(host) else Guard(credentials.tokens, certificates)
    metrics = make_wsgi_app(registry)

    def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        headers = [("Content-Type", "text/plain")]
        if passes := probes.get(environ["PATH_INFO"]):
            status = "200 OK" if passes() else "503 Service Unavailable"
        elif guard.admits(environ):
            return list(metrics(environ, start_response))
        else:
            status, headers = "401 Unauthorized", [*headers, ("WWW-Authenticate", "Bearer")]
        start_response(status, headers)
        return [status.encode()]

    class HttpServer(MetricsServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def server_bind(self) -> None:
            """Without the standard one's reverse lookup of the host, which would ask a name server."""
            TCPServer.server_bind(self)
            self.server_name, self.server_port = host, self.server_address[1]
            self.setup_environ()

        def finish_request(self, request: Any, client_address: Any) -> None:
            request.settimeout(TIMEOUT_SECONDS)
            if not (certificates and request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE):
                return super().finish_request(request, client_address)
            with certificates.context.wrap_socket(request, server_side=True) as secured:
                return super().finish_request(secured, client_address)

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A failed handshake or a timeout is the client's affair."""

    try:
        server = make_server(host, port, application, HttpServer, _Handler)
    except OSError as failure:
        where = settings.address(port)
        raise MasklightError(f"can't listen on {where} ({failure.strerror}); change --metrics-port") from None
    server.metrics_url = f"http://{settings.address(server.server_port)}/metrics"
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    return server
