"""Ray's client for the Kubernetes API, against loopback servers with clusters' certificates."""

import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from goant.cluster.ray_internals import OFFLINE_ENVIRONMENT
from tests.deploy.manifests import DEPLOY_DIRECTORY, find_manifest

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on the PATH")
OPTIONS = find_manifest("RayCluster", "goant-ray")["spec"]["autoscalerOptions"]
IS_CA, LOOPBACK_NAME = "basicConstraints=critical,CA:TRUE", "subjectAltName=IP:127.0.0.1"
NO_KEY_IDENTIFIERS = ["subjectKeyIdentifier=none", "authorityKeyIdentifier=none"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "13")
        self.end_headers()
        self.wfile.write(b'{"items": []}')

    def log_message(self, *_):
        pass


def create_certificate(path, extensions, issuer=None):
    """Write a certificate and its key to `path`. Without `issuer`, it is self-signed."""
    command = ["openssl", "req", "-x509", "-config", "/dev/null", "-subj", f"/CN={path.stem}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    command += ["-keyout", path, "-out", path, *(["-CA", issuer] if issuer else [])]
    command += [item for extension in extensions for item in ("-addext", extension)]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    return path


@contextmanager
def serve_api(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    eks_extensions = [IS_CA, "keyUsage=critical,keyCertSign", *NO_KEY_IDENTIFIERS]
    eks = create_certificate(directory / "eks.pem", eks_extensions)
    microk8s = create_certificate(directory / "microk8s.pem", [IS_CA, "subjectKeyIdentifier=hash"])
    cases = {
        "no-key-identifier": (eks, eks, [LOOPBACK_NAME, *NO_KEY_IDENTIFIERS]),
        "no-key-usage": (microk8s, microk8s, [LOOPBACK_NAME]),
        "other-issuer": (microk8s, eks, [LOOPBACK_NAME]),
        "other-host": (microk8s, microk8s, ["subjectAltName=DNS:other.invalid"]),
    }
    with ExitStack() as stack:
        servers = {}
        for name, (issuer, trusted_ca, extensions) in cases.items():
            certificate = create_certificate(directory / f"{name}.pem", extensions, issuer)
            servers[name] = stack.enter_context(serve_api(certificate)), str(trusted_ca)
        output = subprocess.check_output(
            [sys.executable, "-m", "tests.deploy.autoscaler_probe", *OPTIONS["args"]],
            input=json.dumps(servers),
            cwd=DEPLOY_DIRECTORY.parent,
            env=os.environ | OFFLINE_ENVIRONMENT,
            text=True,
            timeout=120,
        )
    return json.loads(output)


def test_ray_cluster_starts_autoscaler_with_its_name_and_namespace(results):
    assert OPTIONS["command"] == ["python", "-m", "goant.cluster.autoscaler"]
    assert results["cluster"] == ["$(RAY_CLUSTER_NAME)", "$(RAY_CLUSTER_NAMESPACE)"]


@pytest.mark.parametrize(
    ("case", "message"), [("no-key-identifier", "Key Identifier"), ("no-key-usage", "key usage")]
)
def test_autoscaler_accepts_ca_that_python_rejects_by_default(results, case, message):
    assert message in results["default"][case]
    assert results["deployed"][case] == {"items": []}


def test_autoscaler_rejects_other_issuer_or_host(results):
    assert "local issuer" in results["deployed"]["other-issuer"]
    assert "mismatch" in results["deployed"]["other-host"]
