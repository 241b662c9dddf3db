"""TLS credentials, from files that may change while the server runs."""

import logging
import ssl
from datetime import UTC, datetime
from typing import Any

import grpc
from cryptography import x509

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
        self.mutual = settings.tls_client_ca is not None
        self._files = (settings.tls_key, settings.tls_cert, settings.tls_client_ca)
        self._contents, self.context, self.expires = self._read()
        self._fresh: grpc.ServerCertificateConfiguration | None = None
        self._problem = ""

    @property
    def usable(self) -> bool:
        return datetime.now(UTC) < self.expires

    def credentials(self) -> grpc.ServerCredentials:
        def take_fresh() -> Any:
            """None keeps the last."""
            fresh, self._fresh = self._fresh, None
            return fresh

        return grpc.dynamic_ssl_server_credentials(self._configuration(), take_fresh, self.mutual)

    def refresh(self) -> None:
        """New connections get the files' new contents, once the key matches and the certificate is in date."""
        try:
            (contents, context, expires), self._problem = self._read(), ""
        except MasklightError as failure:
            if self._problem != str(failure):
                log.error("keeping the old certificate: %s", failure)
            self._problem = str(failure)
            return
        if contents != self._contents:
            self._contents, self.context, self.expires = contents, context, expires
            self._fresh = self._configuration()
            log.info("loaded a new certificate")

    def _configuration(self) -> grpc.ServerCertificateConfiguration:
        key, certificate, authority = self._contents
        return grpc.ssl_server_certificate_configuration([(key, certificate)], authority or None)

    def _read(self) -> tuple[list[bytes], ssl.SSLContext, datetime]:
        key, certificate, authority = self._files
        try:
            contents = [path.read_bytes() if path else b"" for path in self._files]
            # gRPC says nothing of a bad file but fails each handshake, so OpenSSL checks them first.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(str(certificate), key, password="")
            if authority:
                context.load_verify_locations(authority)
                context.verify_mode = ssl.CERT_OPTIONAL  # the probes need none
            own = x509.load_pem_x509_certificates(contents[1])[0]
        except (OSError, ValueError) as failure:
            raise MasklightError(f"the TLS files aren't a PEM certificate with its plain key: {failure}") from None
        start, end = own.not_valid_before_utc, own.not_valid_after_utc
        if not start <= datetime.now(UTC) < end:
            raise MasklightError(f"the certificate is valid only from {start:%F %R} to {end:%F %R} UTC")
        return contents, context, end
