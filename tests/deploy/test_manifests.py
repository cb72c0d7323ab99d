"""Consistency of deploy/ with the code. `.ci/manifests` validates it against Kubernetes."""

import json
import re
import shlex
import sys
import tomllib
from importlib.metadata import requires, version
from itertools import chain

import pytest
import typer
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from goant.cli.main import app
from goant.server.app import create_app
from goant.server.configuration import Configuration
from goant.server.control import ControlPlane
from tests.deploy.manifests import DEPLOY_DIRECTORY, find_manifest, load_documents


def list_serve_arguments():
    [container] = find_manifest("Deployment", "goant")["spec"]["template"]["spec"]["containers"]
    [patch] = load_documents("kubernetes/gpu/kustomization.yaml")[0]["patches"]
    compose = load_documents("compose.yaml")[0]["services"]["goant"]["command"][-1]
    image = re.search(r"^CMD (.*)", (DEPLOY_DIRECTORY / "Dockerfile").read_text(), re.MULTILINE)[1]
    return [
        container["args"] + [step["value"] for step in yaml.safe_load(patch["patch"])],
        shlex.split(compose.partition("goant serve")[2]),
        json.loads(image)[2:],
    ]


@pytest.mark.parametrize(
    "arguments", list_serve_arguments(), ids=["kubernetes", "compose", "image"]
)
def test_serve_command_accepts_deployed_arguments(arguments):
    serve = typer.main.get_command(app).commands["serve"]
    assert serve.make_context("serve", arguments).params["host"] == "0.0.0.0"


def test_ray_cluster_matches_installed_versions():
    cluster = find_manifest("RayCluster", "goant-ray")["spec"]
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    for group in cluster["workerGroupSpecs"]:
        assert group["minReplicas"] <= group["replicas"] <= group["maxReplicas"]
    [image] = load_documents("kubernetes/base/kustomization.yaml")[0]["images"]
    assert image["newTag"] == version("goant")


def test_service_and_policy_selectors_match_a_pod():
    documents = load_documents("kubernetes/*/*.yaml")
    pods = [d["spec"]["template"] for d in documents if d["kind"] == "Deployment"]
    labels = [pod["metadata"]["labels"] for pod in pods] + [{"ray.io/node-type": "head"}]
    for document in documents:
        if document["kind"] in ("Service", "NetworkPolicy"):
            spec = document["spec"]
            selector = spec.get("selector") or spec["podSelector"].get("matchLabels", {})
            assert any(selector.items() <= pod_labels.items() for pod_labels in labels), selector


def test_grafana_dashboard_queries_match_exported_metrics(tmp_path):
    app = create_app(ControlPlane(Configuration(tmp_path, tmp_path, "token", 1)))
    app.build_middleware_stack()
    dashboard = json.loads((DEPLOY_DIRECTORY / "monitoring/grafana/goant.json").read_text())
    queries = " ".join(t["expr"] for panel in dashboard["panels"] for t in panel["targets"])
    queried_names = {
        re.sub("_(total|bucket)$", "", name) for name in re.findall(r"goant_\w+", queries)
    }
    assert queried_names == {
        family.name for family in app.state.registry.collect() if "goant_" in family.name
    }


def test_image_tags_match_package_version():
    texts = [path.read_text() for path in DEPLOY_DIRECTORY.rglob("*") if path.is_file()]
    tags = re.findall(r"(?:goant:|goant-queen:|newTag: )(\d+\.\d+\.\d+)", "\n".join(texts))
    assert set(tags) == {version("goant")}


def test_image_pins_python_and_dependencies_and_persists_ledger():
    dockerfile = (DEPLOY_DIRECTORY / "Dockerfile").read_text()
    minor_version = (DEPLOY_DIRECTORY.parent / ".python-version").read_text().strip()
    assert re.search(rf"^FROM python:{re.escape(minor_version)}\.\d+-", dockerfile, re.MULTILINE)
    assert "-c /source/constraints.txt" in dockerfile
    assert "GOANT_LEDGER=/runs/" in dockerfile


def test_build_context_includes_every_package():
    project = tomllib.loads((DEPLOY_DIRECTORY.parent / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    patterns = (DEPLOY_DIRECTORY / "Dockerfile.dockerignore").read_text().splitlines()
    assert {f"!{path}" for path in (*packages, "constraints.txt")} <= set(patterns)


@pytest.mark.skipif(sys.platform != "linux", reason="the image runs Linux")
def test_constraints_pin_every_dependency_of_image():
    project = tomllib.loads((DEPLOY_DIRECTORY.parent / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in ("models", "queen", "alphacfg"))
    pending, visited = [(line, "") for line in chain(project["dependencies"], *extras)], set()
    while pending:
        line, parent_extra = pending.pop()
        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate({"extra": parent_extra}):
            continue
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in visited:
                visited.add((name, extra))
                pending += [(line, extra) for line in requires(name) or ()]
    constraints = (DEPLOY_DIRECTORY.parent / "constraints.txt").read_text()
    assert {name for name, _ in visited} - set(
        re.findall(r"^(\S+)==", constraints, re.MULTILINE)
    ) == set()


def test_every_ray_node_uses_one_image():
    """Ray refuses a node with another Python patch version."""
    cluster = find_manifest("RayCluster", "goant-ray")["spec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    pods = [g["template"]["spec"] for g in (*groups, find_manifest("Deployment", "goant")["spec"])]
    containers = [c for pod in pods for c in (*pod["containers"], *pod.get("initContainers", ()))]
    assert {container["image"] for container in containers} == {"goant"}
    assert "image" not in cluster["autoscalerOptions"]
