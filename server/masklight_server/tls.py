"""TLS credentials, from files that may change while the server runs."""

import logging
import ssl
from typing import Any

import grpc

from masklight import MasklightError
from masklight_client.addresses import is_loopback
from masklight_server.settings import Settings

log = logging.getLogger(__name__)


def check_exposure(settings: Settings) -> None:
    if bool(settings.tls_cert) != bool(settings.tls_key) or (settings.tls_client_ca and not settings.tls_cert):
        raise MasklightError("TLS needs both --tls-cert and --tls-key")
    protected = settings.tls_cert and (settings.tls_client_ca or settings.token_file)
    if not (protected or settings.insecure or is_loopback(settings.host)):
        raise MasklightError(
            f"others could reach {settings.host}: give --tls-cert and --tls-key with --token-file or --tls-client-ca, "
            "or else --insecure where the network itself keeps them out"
        )


class Certificates:
    def __init__(self, settings: Settings) -> None:
        self._files = (settings.tls_key, settings.tls_cert, settings.tls_client_ca)
        self._contents = self._read()
        self._fresh: grpc.ServerCertificateConfiguration | None = None
        self._problem = ""

    def credentials(self) -> grpc.ServerCredentials:
        def take_fresh() -> Any:
            """None keeps the last."""
            fresh, self._fresh = self._fresh, None
            return fresh

        return grpc.dynamic_ssl_server_credentials(self._configuration(), take_fresh, self._files[2] is not None)

    def refresh(self) -> None:
        """New connections get the files' new contents. A key and a certificate that don't match change nothing."""
        try:
            contents, self._problem = self._read(), ""
        except MasklightError as failure:
            if self._problem != str(failure):
                log.error("keeping the old certificate: %s", failure)
            self._problem = str(failure)
            return
        if contents != self._contents:
            self._contents = contents
            self._fresh = self._configuration()
            log.info("loaded a new certificate")

    def _configuration(self) -> grpc.ServerCertificateConfiguration:
        key, certificate, authority = self._contents
        return grpc.ssl_server_certificate_configuration([(key, certificate)], authority or None)

    def _read(self) -> list[bytes]:
        key, certificate, authority = self._files
        try:
            contents = [path.read_bytes() if path else b"" for path in self._files]
            # gRPC says nothing of a bad file but fails each handshake, so OpenSSL checks them first.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(str(certificate), key, password="")
            if authority:
                context.load_verify_locations(authority)
        except OSError as failure:
            raise MasklightError(f"the TLS files aren't a PEM certificate with its plain key: {failure}") from None
        return contents
