from pathlib import Path
from typing import Any

import click

from masklight_cli.options import DEVICES, FILE, FOLDER, limit_options
from masklight_server.settings import Settings

PORT = click.IntRange(0, 65535)
POSITIVE = click.FloatRange(0, min_open=True)
LEVELS = click.Choice(["info", "warning", "error"], case_sensitive=False)


@click.command(context_settings={"auto_envvar_prefix": "MASKLIGHT", "show_default": True})
@click.option(
    "--models",
    type=FOLDER,
    required=True,
    help="The folder of .onnx files and their contracts.",
)
@click.option("--host", default=Settings.host, help="The address to listen on.")
@click.option("--port", type=PORT, default=50051, help="For gRPC. 0 takes any free port.")
@click.option("--metrics-port", type=PORT, default=9464, help="For /metrics, /healthz and /readyz. 0 takes any.")
@click.option("--device", type=DEVICES, default="auto", help="auto takes CUDA where it runs, and says which it took.")
@click.option(
    "--processes",
    type=click.IntRange(1, 256),
    default=1,
    help="Servers behind the one port, each with its own copy of the models, for a GPU or many cores.",
)
@click.option("--tls-cert", type=FILE, help="The server's certificate chain (PEM).")
@click.option("--tls-key", type=FILE, help="Its key (PEM).")
@click.option("--tls-client-ca", type=FILE, help="Demand client certificates that this authority signed (PEM).")
@click.option("--token-file", type=FILE, help="Demand one of these bearer tokens: one a line, with an optional expiry.")
@click.option("--insecure", is_flag=True, help="Allow listening beyond loopback without TLS and authentication.")
@click.option(
    "--max-calls", type=click.IntRange(1), default=Settings.max_calls, help="Refuse calls beyond this many at once."
)
@click.option(
    "--max-queued-seconds",
    type=POSITIVE,
    default=Settings.max_queued_seconds,
    help="Refuse a call that others would delay longer.",
)
@click.option(
    "--max-queued-bytes",
    type=click.IntRange(1),
    default=Settings.max_queued_bytes,
    help="Refuse requests beyond this in all.",
)
@click.option(
    "--max-memory",
    type=click.IntRange(1),
    help="Stay under this many bytes. By default the models' and 3.5 GiB, and never more than the container's limit.",
)
@click.option(
    "--max-batch-seconds",
    type=POSITIVE,
    default=Settings.max_batch_seconds,
    help="Fail a call whose model takes longer over one batch.",
)
@limit_options
@click.option("--reload-seconds", type=POSITIVE, default=1.0, help="How often to look for changed files.")
@click.option("--grace-seconds", type=click.FloatRange(0), default=60.0, help="How long calls may run after SIGTERM.")
@click.option(
    "--connection-age-seconds",
    type=click.FloatRange(1, 2e6),
    default=Settings.connection_age_seconds,
    help="Then clients reconnect.",
)
@click.option("--log-level", type=LEVELS, default="info", help="info logs every call.")
def serve(models: Path, device: str, reload_seconds: float, grace_seconds: float, log_level: str, **rest: Any) -> None:
    """Serve a folder of models over gRPC.

    Each option is also an environment variable, such as MASKLIGHT_METRICS_PORT.
    """
    from masklight_cli.serving import Life, begin

    begin(log_level)
    from masklight_cli.connection import take_limits

    Life(models, device, take_limits(rest), reload_seconds, grace_seconds, log_level).serve(Settings(**rest))
