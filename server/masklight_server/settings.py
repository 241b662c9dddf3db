"""How a server listens, protects itself and stops."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 0  # any free one
    metrics_port: int | None = None
    processes: int = 1  # that share the port
    max_calls: int = 32
    max_queued_seconds: float = 10
    max_queued_bytes: int = 2**29
    max_memory: int | None = None
    most_memory: int = 2**62  # this process's share of the container's
    max_batch_seconds: float = 30
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    token_file: Path | None = None
    insecure: bool = False
    connection_age_seconds: float = 300

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"
