import logging
import signal
import threading
from pathlib import Path
from typing import Any

import click

from masklight_cli.options import DEVICES, limit_options

PORT = click.IntRange(0, 65535)
GRACE_SECONDS = 20


@click.command(context_settings={"auto_envvar_prefix": "MASKLIGHT", "show_default": True})
@click.option(
    "--models",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="The folder of .onnx files and their contracts.",
)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=PORT, default=50051, help="For gRPC. 0 takes any free port.")
@click.option("--metrics-port", type=PORT, default=9464, help="For Prometheus. 0 takes any free port.")
@click.option("--device", type=DEVICES, default="auto", help="auto takes CUDA where it runs, and says which it took.")
@limit_options
def serve(models: Path, host: str, port: int, metrics_port: int, device: str, **parameters: Any) -> None:
    """Serve a folder of models over gRPC.

    Each option is also an environment variable, such as MASKLIGHT_METRICS_PORT.
    """
    from masklight_cli.connection import take_limits
    from masklight_server.server import Server
    from masklight_server.store import load_folder

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    limits = take_limits(parameters)
    server = Server(load_folder(models, device, limits), limits, host, port, metrics_port)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    logging.info("listening on %s, metrics at %s", server.address, server.metrics_url)
    stopping.wait()
    server.stop(GRACE_SECONDS)
