"""A server of the demo's own, so that the demo shows the whole way from the SDK to the model."""

import contextlib
import math
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from masklight import Explainer, Model
from masklight_client import Client
from masklight_server.server import Server
from masklight_server.settings import Settings
from masklight_server.store import Store


@contextlib.contextmanager
def privately_served(model: Model) -> Iterator[Explainer]:
    """A token keeps the machine's other users out."""
    token = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        token_file = Path(folder, "token")
        token_file.write_text(token)
        settings = Settings(token_file=token_file, max_memory=sys.maxsize, max_batch_seconds=math.inf)
        server = Server(Store({model.name: model}), model.black_box.network.device, model.limits, settings)
    with server, Client(server.address, token=token, timeout=None) as client:
        yield client.model(model.name)
