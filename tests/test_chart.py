"""The Helm chart, with a real helm, kube-apiserver and etcd, and its containers' commands run as processes."""

import json
import os
import ssl
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import trustme
import yaml

from masklight_cli.demo.samples import save_data_set, save_samples
from masklight_client import Client
from tests.helpers import fetch, free_port, program, prometheus
from tests.processes import MASKLIGHT, running, serving, wait_until

CHART = Path(__file__).parents[1] / "deploy/helm/masklight"
ENDPOINT = ",".join(
    f"networkPolicy.endpoints[0].{each}" for each in ("to[0].podSelector.matchLabels.app=triton", "ports[0].port=8001")
)
VARIANTS = {
    "cpu": "insecure=true,autoscaling.enabled=true",
    "gpu": "device=cuda,audit.enabled=true,audit.merge=true,models.volume.emptyDir.medium=Memory",
    "tls": "tls.mutual=true,tokenSecretName=",
    "remote": f"{ENDPOINT},models.endpointSecretName=vendor,audit.enabled=true,audit.merge=true",
    "default": "replicas=3",
}


def render(values, release="masklight"):
    text = subprocess.check_output([program("helm"), "template", release, CHART, "--set", values], text=True)
    return [each for each in yaml.safe_load_all(text) if each]


def containers(values, kind):
    return [each["spec"]["template"]["spec"]["containers"][0] for each in render(values) if each["kind"] == kind]


def environment(container):
    return {each["name"]: each["value"] for each in container["env"] if "value" in each}


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    """Create an object in a namespace under the restricted pod policy, and return the status and the reply."""
    folder, authority = tmp_path_factory.mktemp("cluster"), trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := folder / "server.pem")
    issued.private_key_pem.write_to_path(key := folder / "key.pem")
    (folder / "tokens.csv").write_text("test-token,admin,1,system:masters")
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [f"--data-dir={folder}/etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    apiserver = [
        *(f"--etcd-servers={store}", f"--secure-port={port}", f"--token-auth-file={folder}/tokens.csv"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--tls-cert-file={pem}", f"--tls-private-key-file={key}", "--service-account-issuer=test"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        "--disable-admission-plugins=ServiceAccount",  # no controller runs to make the default one
    ]
    context = ssl.create_default_context()
    authority.configure_trust(context)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))

    def post(body):
        version, kind = body["apiVersion"], body["kind"].lower().replace("policy", "policie")
        scope = "" if kind == "namespace" else "/namespaces/strict"
        url = f"https://127.0.0.1:{port}/{'api' if version == 'v1' else 'apis'}/{version}{scope}/{kind}s"
        headers = {"Authorization": "Bearer test-token", "Content-Type": "application/json"}
        try:
            with opener.open(
                urllib.request.Request(f"{url}?fieldValidation=Strict", json.dumps(body).encode(), headers)
            ) as reply:
                return reply.status, ""
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()
        except OSError:
            return None, ""

    with (
        running(program("etcd"), *etcd, f"--listen-peer-urls={peers}", stderr=subprocess.DEVNULL),
        running(program("kube-apiserver"), *apiserver, stderr=subprocess.DEVNULL),
    ):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": labels}}
        wait_until(lambda: post(namespace)[0] == 201, 120)
        yield post


def pod(name, spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_api_server_accepts_every_object_and_its_pods(variant, create):
    subprocess.run([program("helm"), "lint", "--strict", "--quiet", CHART, "--set", VARIANTS[variant]], check=True)
    objects = render(VARIANTS[variant], variant)
    assert {"Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy"} <= {each["kind"] for each in objects}
    for each in objects:
        assert create(each) == (201, "")
        if template := each["spec"].get("template"):  # the policy only warns of a workload, and refuses its pods
            assert create(pod(each["metadata"]["name"], template["spec"])) == (201, "")
            on_gpu = variant == "gpu" and not each["metadata"]["name"].endswith("merge")
            assert ("nvidia.com/gpu" in template["spec"]["containers"][0]["resources"]["limits"]) == on_gpu


def test_a_gpu_pod_has_cores_beside_its_workers_and_rolls_out_without_a_spare_card():
    (deployment,) = (each["spec"] for each in render("device=cuda") if each["kind"] == "Deployment")
    assert deployment["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    changes = ("", ",resources.limits.cpu=9")
    limits = [containers(f"device=cuda{change}", "Deployment")[0]["resources"]["limits"] for change in changes]
    assert [(each["cpu"], each["nvidia.com/gpu"]) for each in limits] == [("4", 1), (9, 1)]


def test_pods_may_reach_only_the_listed_endpoints_and_then_the_name_servers():
    def egress(values):
        (policy,) = (each["spec"] for each in render(values) if each["kind"] == "NetworkPolicy")
        assert "Egress" in policy["policyTypes"]
        return policy.get("egress")

    assert egress(VARIANTS["default"]) is None
    endpoint, dns = egress(ENDPOINT)
    assert endpoint == {"to": [{"podSelector": {"matchLabels": {"app": "triton"}}}], "ports": [{"port": 8001}]}
    assert [peer["podSelector"]["matchLabels"] for peer in dns["to"]] == [{"k8s-app": "kube-dns"}]
    assert {(port["port"], port["protocol"]) for port in dns["ports"]} == {(53, "UDP"), (53, "TCP")}
    assert egress(f"{ENDPOINT},networkPolicy.dns=null") == [endpoint]


def test_the_endpoints_secret_lies_beside_the_models_in_the_pods_that_load_them():
    found = {}
    for each in render(f"{VARIANTS['remote']},insecure=true"):
        if template := each["spec"].get("template"):
            paths = {mount["name"]: mount["mountPath"] for mount in template["spec"]["containers"][0]["volumeMounts"]}
            found[each["metadata"]["name"]] = {
                volume["secret"]["secretName"]: os.path.relpath(paths[volume["name"]], paths["models"])
                for volume in template["spec"]["volumes"]
                if "secret" in volume
            }
    mounted = {"vendor": os.path.normpath("../endpoints")}
    assert found == {"masklight": mounted, "masklight-audit-shards": mounted, "masklight-audit-merge": {}}


def test_the_pod_policy_is_in_force(create):
    status, reply = create(pod("lax", {"containers": [{"name": "lax", "image": "lax"}]}))
    assert (status, "violates PodSecurity" in reply) == (403, True)


def test_the_server_starts_as_the_chart_renders_it(pki, tank, tmp_path):
    save_samples(tmp_path / "models")
    for name, content in {
        "auth/tokens": "a-good-token",
        **{f"tls/{n}": pki[n].read_text() for n in ("ca.crt", "tls.crt", "tls.key")},
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    ports = f"port={free_port()},metricsPort={free_port()}"
    (container,) = containers(
        f"mountRoot={tmp_path},{ports},tls.mutual=true,env.MASKLIGHT_MAX_BYTES=50000000", "Deployment"
    )
    assert container["args"][0] == "serve"
    port = {each["name"]: each["containerPort"] for each in container["ports"]}
    with serving(tmp_path / "log", *container["args"][1:], **environment(container)):
        for probe in (container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")):
            assert fetch(f"http://127.0.0.1:{port[probe['port']]}{probe['path']}") == (200, "200 OK")
        mine = {
            "ca": pki["ca.crt"],
            "certificate": pki["client.pem"],
            "key": pki["client.pem"],
            "token": "a-good-token",
        }
        with Client(f"127.0.0.1:{port['grpc']}", **mine) as client:
            assert client.explain("simulated", tank.pixels).label == "tank"


def test_the_audit_runs_as_the_chart_renders_it(tmp_path):
    save_samples(tmp_path / "models")
    save_data_set(tmp_path / "data", 2)
    audit = "enabled=true merge=true shards=2 model=simulated.onnx images=chips regions=regions arguments={--masks=9}"
    audit += f" mergeArguments={{--junit={tmp_path}/audit.xml}}"
    shard, merge = containers(",".join([f"mountRoot={tmp_path}", *(f"audit.{each}" for each in audit.split())]), "Job")
    for container, index in ((shard, "0"), (shard, "1"), (merge, "")):
        arguments = [each.replace("$(SHARD)", index) for each in container["args"]]
        subprocess.run([*MASKLIGHT, *arguments], env=os.environ | environment(container), check=True)
    assert json.loads((tmp_path / "data/audit/summary.json").read_text())["images"] == 8
    assert "images are too few" in (tmp_path / "audit.xml").read_text()


def test_the_service_monitor_selects_the_service():
    objects = {each["kind"]: each for each in render("serviceMonitor.enabled=true")}
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]


def test_prometheus_gets_in_with_the_service_monitors_credentials(start_server, pki, tmp_path):
    values = "serviceMonitor.enabled=true,serviceMonitor.serverName=localhost,tls.mutual=true"
    ((endpoint,),) = (each["spec"]["endpoints"] for each in render(values) if each["kind"] == "ServiceMonitor")
    (token := tmp_path / "token").write_text("the-scrapers-token")
    secrets = {
        "masklight-tls": {"ca.crt": pki["ca.crt"]},
        "masklight-scraper": {"token": token, "tls.crt": pki["client.pem"], "tls.key": pki["client.pem"]},
    }

    def file(reference):
        return str(secrets[reference["name"]][reference["key"]])

    files = {"tls_cert": pki["tls.crt"], "tls_key": pki["tls.key"], "tls_client_ca": pki["ca.crt"], "token_file": token}
    port, tls = urllib.parse.urlsplit(start_server(host="0.0.0.0", **files).metrics_url).port, endpoint["tlsConfig"]
    scrape = {
        "job_name": "masklight",
        "scheme": endpoint["scheme"],
        "authorization": {"credentials_file": file(endpoint["authorization"]["credentials"])},
        "tls_config": {
            "server_name": tls["serverName"],
            "ca_file": file(tls["ca"]["secret"]),
            "cert_file": file(tls["cert"]["secret"]),
            "key_file": file(tls["keySecret"]),
        },
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    with prometheus({"scrape_configs": [scrape]}, tmp_path) as has_data:
        wait_until(lambda: has_data("masklight_models == 1"), 60)
