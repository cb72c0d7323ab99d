"""The Queen's three stages in deploy/kubernetes: collection, training and serving."""

import os
import shlex
import subprocess
from importlib.metadata import requires

import pytest
import typer
from typer.testing import CliRunner

from goant.cli.main import app
from goant.queen.model.card import SHIPPED_ADAPTER, read_card
from tests.deploy.manifests import find_manifest, load_documents

DRIVER_LABEL = "nvidia.com/cuda.driver-version.major"
A100_LABELS = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}
GKE_LABELS = {"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"}


def get_pod(kind, name):
    return find_manifest(kind, name)["spec"]["template"]["spec"]


def count_gpus(pod):
    """Kubernetes reserves the larger of any init container's limit and the containers' sum."""

    def get_limit(container):
        return container.get("resources", {}).get("limits", {}).get("nvidia.com/gpu", 0)

    init_limits = map(get_limit, pod.get("initContainers", ()))
    return max([sum(map(get_limit, pod["containers"])), *init_limits])


def matches_expression(expression, labels):
    value = labels.get(expression["key"])
    match expression["operator"]:
        case "In":
            return value in expression["values"]
        case "Gt":
            return value is not None and int(value) > int(expression["values"][0])
        case "DoesNotExist":
            return value is None


def is_schedulable(pod, labels):
    affinity = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    terms = [term["matchExpressions"] for term in affinity["nodeSelectorTerms"]]
    return any(all(matches_expression(e, labels) for e in term) for term in terms)


@pytest.mark.parametrize(
    ("stage", "expected"), [("queen-collect", [0]), ("queen-train", [1]), ("gpu", [4])]
)
def test_stage_reserves_only_its_own_gpus(stage, expected):
    [kustomization] = load_documents(f"kubernetes/{stage}/kustomization.yaml")
    assert {name for name in kustomization["resources"] if "/" in name} <= {"../base"}
    documents = load_documents(f"kubernetes/{stage}/*.yaml")
    pods = [d["spec"]["template"]["spec"] for d in documents if d["kind"] in ("Job", "Deployment")]
    assert list(map(count_gpus, pods)) == expected


def test_training_job_reads_corpus_of_collection_job():
    commands = typer.main.get_command(app).commands["queen"].commands

    def parse_arguments(name, container):
        assert container["command"] == ["goant", "queen", name]
        return commands[name].make_context(name, container["args"]).params

    pod = get_pod("Job", "queen-collect")
    collections = [parse_arguments("collect", c) for c in pod["initContainers"] + pod["containers"]]
    training = parse_arguments("train", *get_pod("Job", "queen-train")["containers"])
    assert {str(collection["out"]) for collection in collections} == {str(training["corpus"])}
    assert {collection["objective"] for collection in collections} == {"model", "yield"}
    [writer] = get_pod("Deployment", "queen")["initContainers"]
    assert str(training["out"]) in shlex.split(writer["args"][0])


@pytest.mark.parametrize(("kind", "name"), [("Job", "queen-train"), ("Deployment", "queen")])
def test_gpu_pod_requires_driver_for_cuda_13(kind, name):
    assert any(line.startswith("cuda-toolkit") and "==13." in line for line in requires("torch"))
    pod = get_pod(kind, name)
    assert is_schedulable(pod, A100_LABELS | {DRIVER_LABEL: "580"})
    assert not is_schedulable(pod, A100_LABELS | {DRIVER_LABEL: "575"})
    assert is_schedulable(pod, GKE_LABELS)
    assert not is_schedulable(pod, GKE_LABELS | A100_LABELS | {DRIVER_LABEL: "575"})


def test_vllm_container_executes_printed_command_with_one_replica_per_gpu(tmp_path):
    pod = get_pod("Deployment", "queen")
    [writer], [vllm] = pod["initContainers"], pod["containers"]
    _, *arguments, redirection, path = shlex.split(writer["args"][0])
    arguments[arguments.index("/adapters/queen")] = str(SHIPPED_ADAPTER)
    (tmp_path / "command").write_text(CliRunner().invoke(app, arguments).stdout)
    (tmp_path / "vllm").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "vllm").chmod(0o755)
    command = [item.replace(path, str(tmp_path / "command")) for item in vllm["command"]]
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    line = subprocess.check_output(command, env=environment, text=True, timeout=60)
    port = vllm["ports"][0]["containerPort"]
    assert redirection == ">"
    assert f" queen@{read_card(SHIPPED_ADAPTER).question_version}={SHIPPED_ADAPTER} " in line
    assert line.endswith(f"--data-parallel-size {count_gpus(pod)} --host 0.0.0.0 --port {port}\n")
