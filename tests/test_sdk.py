"""The SDK against a live server."""

import asyncio
import dataclasses
import inspect
import socket
import subprocess
import sys

import grpc
import numpy as np
import pytest

import masklight
import masklight_client
from masklight_client import AsyncClient, Box, Client, MasklightError
from tests.files import encoded
from tests.helpers import BY_AUTOGRAD, CAMS, noise

WINDOW = {"row_start": 2, "row_stop": 66, "column_start": 2, "column_stop": 66}


def assert_same(remote, local):
    if dataclasses.is_dataclass(local):
        remote, local = vars(remote), vars(local)
    if isinstance(local, dict):
        assert remote.keys() == local.keys()
        remote, local = [remote[key] for key in local], list(local.values())
    if isinstance(local, list):
        for pair in zip(remote, local, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(remote, local)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("predict", {}),
        ("explain", {"masks": 50}),
        ("explain", {"method": "c-rise", "masks": 50, "target": 0, "seed": 0, "clusters": np.int64(2)}),
        ("explain", {"method": "mfpp", "masks": 50, "targets": ["truck", [0, 2]], "levels": (9, 30), "window": WINDOW}),
        ("evaluate", {"saliency": noise(68, 68), "target": "tank", "region": noise(68, 68) % 3, "baselines": True}),
        ("evaluate", {"method": "grad-cam", "region": [WINDOW], "metrics": "location"}),
        ("compare", {"methods": ["lime", {"method": "rise", "name": "r", "grid": 5}], "masks": 40, "steps": 5}),
    ],
)
def test_the_sdk_and_the_library_give_the_same_fields_and_values(call, options, client, simulated, tank):
    image = np.pad(tank.pixels, 2)
    assert_same(getattr(client, call)("simulated", image, **options), getattr(simulated, call)(image, **options))


def test_a_result_records_what_made_it(client, simulated, tank, tmp_path):
    (tmp_path / "chip.png").write_bytes(encoded(tank.pixels))
    found = client.explain("simulated", tmp_path / "chip.png", method="rise", masks=10, model_digest=simulated.digest)
    assert (found.target, found.label, found.forwards, found.saliency.dtype) == (0, "tank", 11, np.float32)
    assert found.options.items() >= {"masks": 10, "grid": 8, "fill": "zero", "seed": 0, "keep_probability": 0.5}.items()
    assert vars(found.provenance) == {
        "model": "simulated",
        "model_digest": simulated.digest,
        "device": "cpu",
        "precision": "float32",
        "version": masklight.__version__,
        "conversion": ["PNG uint8 64×64", "divided by 255", "scale 1, mean [0], std [1]"],
    }


def test_list_models(client):
    models = {info.name: info for info in client.list_models()}
    assert list(models) == ["broken", "colour", "nan", "radar", "simulated"]
    assert "isn't an ONNX model" in models["broken"].error
    assert models["simulated"].labels == ["tank", "truck", "carrier", "launcher"]
    assert models["colour"].contract.items() >= {"size": [24, 32], "channels": "rgb", "fit": "resize"}.items()
    assert [method.name for method in models["colour"].methods if method.white_box] == CAMS + BY_AUTOGRAD
    assert {method.name for method in models["colour"].methods if method.unavailable} - {*BY_AUTOGRAD} == {
        "d-rise",
        "d-mfpp",
        "cam",
    }


def test_arrays_travel_in_any_byte_order_and_past_four_megabytes(client):
    scene = noise(1500, 1500).astype(np.uint16) * 257
    little, big = (client.explain("colour", each, masks=8).saliency for each in (scene, scene.astype(">u2", "F")))
    assert little.nbytes > 2 * 4 * 2**20
    np.testing.assert_array_equal(little, big)


@pytest.mark.parametrize(
    ("model", "options", "code", "message"),
    [
        ("absent", {}, "NOT_FOUND", "model: there is no 'absent'; choose among colour"),
        ("../colour", {}, "NOT_FOUND", "model: there is no"),
        ("broken", {}, "FAILED_PRECONDITION", "broken didn't load: broken.onnx isn't an ONNX model"),
        ("colour", {"model_digest": "0"}, "FAILED_PRECONDITION", "model_digest: "),
        ("colour", {"masks": -1}, "INVALID_ARGUMENT", "masks: "),
        ("colour", {"masks": 1.5}, "INVALID_ARGUMENT", "masks: "),
        ("colour", {"masks": 10**9}, "INVALID_ARGUMENT", "over the limit of 100,000 masks"),
        ("colour", {"target": "x" * 50_000}, "INVALID_ARGUMENT", "target: no class is labelled"),
        ("colour", {"job": 1}, "INVALID_ARGUMENT", "'job' is no option"),
        ("colour", {"window": Box(900, 999, 0, 9)}, "INVALID_ARGUMENT", "window: .*lies outside"),
        ("nan", {"method": "occlusion", "patch": 8}, "FAILED_PRECONDITION", "NaN or infinite scores"),
    ],
)
def test_a_failed_call_raises_its_code_and_names_the_field(model, options, code, message, client):
    with pytest.raises(MasklightError, match=message) as failure:
        client.explain(model, noise(8, 8), **options)
    assert failure.value.code == grpc.StatusCode[code]
    assert type(failure.value).__name__ == code.title().replace("_", "")


def test_the_async_client_has_the_same_methods_and_answers(server, client, tank):
    for name in (name for name in vars(Client) if not name.startswith("_") and name != "model"):  # that one blocks
        assert len({str(inspect.signature(getattr(kind, name)).parameters) for kind in (Client, AsyncClient)}) == 1

    async def call():
        async with AsyncClient(server.address) as other:
            with pytest.raises(masklight_client.NotFound):
                await other.predict("absent", tank.pixels)
            return await asyncio.gather(
                other.evaluate("simulated", tank.pixels, masks=30),
                other.evaluate("simulated", tank.pixels, masks=30, progress=lambda done, planned: None),
            )

    assert_same(list(asyncio.run(call())), [client.evaluate("simulated", tank.pixels, masks=30)] * 2)


def test_the_sdk_imports_none_of_the_servers_libraries():
    code = "import sys, masklight_client; print(*{name.split('.')[0] for name in sys.modules})"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "grpc" in imported
    assert not imported & {"masklight", "onnxruntime", "onnx", "scipy", "PIL", "pydantic"}


def test_a_proxy_in_the_environment_never_sees_a_call(server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "")
        with Client(server.address) as client:
            assert client.list_models(timeout=5)
