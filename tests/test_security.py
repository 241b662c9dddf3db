import json
import ssl
from datetime import UTC, datetime, timedelta

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

import masklight
from masklight_client import Client, InvalidArgument, MasklightError, Unauthenticated, Unavailable
from masklight_client.wire import SERVICE
from masklight_server.probes import CONNECTION, Guard
from masklight_server.settings import Settings
from masklight_server.tls import Certificates
from masklight_server.tokens import Tokens
from tests.helpers import fetch, metric
from tests.processes import serving, wait_until

GOOD, EXPIRED = "a-good-token", "an-old-token"
RPCS = [
    *(f"/{SERVICE.full_name}/{name}" for name in SERVICE.methods_by_name),
    f"/{reflection.SERVICE_NAME}/ServerReflectionInfo",
]


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens"
    path.write_bytes(f"\ufeff# the pipeline\r\n\r\n{GOOD} 2999-01-01\r\n{EXPIRED} 2020-01-01T10:00+02:00 \r\n".encode())
    return path


def tls(pki):
    return {"tls_cert": pki["tls.crt"], "tls_key": pki["tls.key"]}


def code_of(channel, path, token=None):
    metadata = [("authorization", token)] if token else []
    call = channel.stream_stream(path)(iter([b""]), metadata=metadata, timeout=20)
    try:
        list(call)
    except grpc.RpcError as failure:
        return failure.code().name
    return "OK"


def admitted(address, **options):
    try:
        with Client(address, retries=0, **options) as client:
            return bool(client.list_models())
    except Unauthenticated, Unavailable:
        return False


def test_every_rpc_but_health_needs_a_valid_token(start_server, tokens, pki):
    server = start_server(token_file=tokens, **tls(pki))
    with grpc.secure_channel(server.address, grpc.ssl_channel_credentials(pki["ca.crt"].read_bytes())) as channel:
        for path in RPCS:
            for sent in (None, "Bearer wrong-token", f"Bearer {EXPIRED}", f"Basic {GOOD}", "Bearer ", "Bearer #"):
                assert code_of(channel, path, sent) == "UNAUTHENTICATED", (path, sent)
            assert code_of(channel, path, f"Bearer {GOOD}") in ("OK", "NOT_FOUND"), path
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    assert metric(server.metrics_url, "masklight_calls_total", code="UNAUTHENTICATED") == 6 * len(RPCS)
    assert not admitted(server.address, token=GOOD)  # without TLS


def test_every_rpc_needs_a_valid_certificate_under_mutual_tls(start_server, pki):
    server = start_server(tls_client_ca=pki["ca.crt"], **tls(pki))
    past = {"not_before": datetime.now(UTC) - timedelta(2), "not_after": datetime.now(UTC) - timedelta(1)}
    for issued in (None, trustme.CA().issue_cert("client"), pki["authority"].issue_cert("client", **past)):
        pair = [issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()] if issued else []
        with grpc.secure_channel(
            server.address, grpc.ssl_channel_credentials(pki["ca.crt"].read_bytes(), *pair)
        ) as channel:
            assert {code_of(channel, path) for path in RPCS} == {"UNAVAILABLE"}
    assert admitted(server.address, ca=pki["ca.crt"], certificate=pki["client.pem"], key=pki["client.pem"])


def test_tokens_rotate_and_a_lost_file_admits_no_one(start_server, tokens, tmp_path):
    server = start_server(token_file=tokens)
    (tmp_path / "mine").write_text(f"{GOOD}\n")
    with Client(server.address, token_file=tmp_path / "mine") as client:
        assert client.list_models()
        for path in (tokens, tmp_path / "mine"):
            path.write_text("the-next-token\n")
        wait_until(
            lambda: not admitted(server.address, token=GOOD) and admitted(server.address, token="the-next-token")
        )
        assert client.list_models()
    tokens.unlink()
    wait_until(lambda: not admitted(server.address, token="the-next-token"))


def test_certificates_rotate_once_both_files_match(start_server, pki, tmp_path, caplog):
    server, authority = start_server(**tls(pki)), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "next.crt")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(pki["tls.crt"])
    wait_until(lambda: "keeping the old certificate" in caplog.text)
    assert admitted(server.address, ca=pki["ca.crt"])
    issued.private_key_pem.write_to_path(pki["tls.key"])
    wait_until(lambda: admitted(server.address, ca=tmp_path / "next.crt"))
    assert not admitted(server.address, ca=pki["ca.crt"])


def test_a_comment_or_a_bad_line_costs_no_other_token_and_without_any_the_server_is_not_ready(start_server, tokens):
    server = start_server(token_file=tokens)
    tokens.write_text(f"{GOOD}#1 # pipeline\nanother-token 2999-01-01 # CI\nbadly-dated tomorrow\n")
    wait_until(lambda: admitted(server.address, token=f"{GOOD}#1"))
    assert [admitted(server.address, token=each) for each in ("another-token", "badly-dated", GOOD)] == [
        True,
        False,
        False,
    ]
    tokens.write_text(f"{EXPIRED} 2020-01-01")
    wait_until(lambda: fetch(server.metrics_url.replace("metrics", "readyz"))[0] == 503)


@pytest.mark.parametrize("days", [(-9, -1), (1, 9)])
def test_a_certificate_that_is_out_of_date_never_serves(days, start_server, pki, caplog):
    server, (start, end) = start_server(**tls(pki)), (datetime.now(UTC) + timedelta(day) for day in days)
    issued = pki["authority"].issue_cert("127.0.0.1", not_before=start, not_after=end)
    issued.cert_chain_pems[0].write_to_path(pki["tls.crt"])
    issued.private_key_pem.write_to_path(pki["tls.key"])
    wait_until(lambda: "keeping the old certificate: the certificate is valid only from" in caplog.text)
    assert admitted(server.address, ca=pki["ca.crt"])
    with pytest.raises(masklight.MasklightError, match="valid only from"):
        start_server(**tls(pki))


@pytest.mark.parametrize("mutual", [False, True])
def test_beyond_loopback_only_the_probes_are_open(mutual, start_server, tokens, pki):
    credentials = {"tls_client_ca": pki["ca.crt"]} if mutual else {"token_file": tokens}
    plain = start_server(host="0.0.0.0", **credentials, **tls(pki)).metrics_url.replace("0.0.0.0", "127.0.0.1")
    secure, trusting = plain.replace("http", "https"), ssl.create_default_context(cafile=pki["ca.crt"])
    assert [fetch(plain.replace("metrics", path))[0] for path in ("healthz", "readyz", "metrics", "")] == [
        200,
        200,
        401,
        401,
    ]
    assert [fetch(secure, token, trusting)[0] for token in (None, EXPIRED)] == [401, 401]
    if mutual:
        trusting.load_cert_chain(pki["client.pem"])
    assert "masklight_models 1" in fetch(secure, None if mutual else GOOD, trusting)[1]


def test_a_scrapers_token_is_not_taken_in_the_clear_from_another_machine(tokens, pki):
    guard = Guard(Tokens(tokens), Certificates(Settings(**tls(pki))))
    plain = {CONNECTION: None, "HTTP_AUTHORIZATION": f"Bearer {GOOD}"}
    assert [guard.admits(plain | {"REMOTE_ADDR": peer}) for peer in ("127.0.0.1", "192.0.2.1")] == [True, False]


def test_listening_beyond_loopback_takes_tls_and_authentication(start_server, tokens, pki):
    for settings in ({}, {"token_file": tokens}, tls(pki)):
        with pytest.raises(masklight.MasklightError, match=r"others could reach 0\.0\.0\.0.*--insecure"):
            start_server(host="0.0.0.0", **settings)


@pytest.mark.parametrize("line", ["short", "a-good-token tomorrow", "# none"])
def test_a_bad_token_file_stops_the_start_without_being_quoted(line, start_server, tokens):
    tokens.write_text(line)
    with pytest.raises(masklight.MasklightError, match="--token-file: ") as failure:
        start_server(token_file=tokens)
    assert line.split()[0] not in str(failure.value)


@pytest.mark.parametrize("address", ["0.0.0.0:{}", "127.0.0.1:{0},0.0.0.0:{0}", "dns:///[::]:{}"])
def test_the_sdk_never_sends_a_token_in_the_clear_beyond_loopback(address, server):
    with pytest.raises(InvalidArgument, match="in the clear"):
        Client(address.format(server.address.rpartition(":")[2]), token=GOOD)


def test_logs_are_json_with_the_request_id_and_no_secret(model_folder, tokens, pki, tank, tmp_path):
    request_id = 'run "7" \\n%s'
    credentials = ["--token-file", tokens, "--tls-cert", pki["tls.crt"], "--tls-key", pki["tls.key"]]
    with serving(tmp_path / "log", "--models", model_folder, *credentials) as running:
        assert not admitted(running.address, token=GOOD)  # a failed handshake
        with Client(running.address, token=GOOD, ca=pki["ca.crt"]) as client:
            client.explain("simulated", tank.pixels, masks=9, request_id=request_id)
            for model, image in (
                ("broken", tank.pixels),
                ("simulated", b"II*\0\x08\0\0\0secret pixels"),
                ("secret\n", b""),
            ):
                with pytest.raises(MasklightError) as failure:
                    client.predict(model, image)
                assert str(model_folder) not in str(failure.value)
        assert not admitted(running.address, token=EXPIRED, ca=pki["ca.crt"])
        text = running.log.read_text()
    calls = {entry["request_id"]: entry for entry in map(json.loads, text.splitlines()) if "request_id" in entry}
    assert calls[request_id].items() >= {"rpc": "Explain", "model": "simulated", "code": "OK", "forwards": 10}.items()
    assert calls[failure.value.request_id]["code"] == "NOT_FOUND"
    assert not any(secret in text for secret in (GOOD, EXPIRED, "secret"))


def test_an_unexpected_failure_reaches_the_log_and_not_the_caller(start_server, simulated, tank, monkeypatch, caplog):
    def fail(*arguments, **options):
        raise RuntimeError("/etc/secret")

    monkeypatch.setattr(simulated, "predict", fail)
    with Client(start_server().address) as client, pytest.raises(MasklightError) as failure:
        client.predict("simulated", tank.pixels, request_id="seven")
    assert (failure.value.code.name, str(failure.value)[-16:]) == ("INTERNAL", "request id seven")
    assert "secret" not in str(failure.value)
    assert "/etc/secret" in caplog.text
