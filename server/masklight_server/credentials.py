"""The tokens and certificates that a server's settings name."""

from masklight_server.settings import Settings
from masklight_server.tls import Certificates
from masklight_server.tokens import Tokens


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self.tokens = Tokens(settings.token_file) if settings.token_file else None
        self.certificates = Certificates(settings) if settings.tls_cert else None
        self._given = [each for each in (self.tokens, self.certificates) if each]

    @property
    def usable(self) -> bool:
        return all(each.usable for each in self._given)

    def refresh(self) -> None:
        for each in self._given:
            each.refresh()
