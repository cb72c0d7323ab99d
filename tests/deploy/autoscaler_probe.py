"""Run the autoscaler's entry point, with requests to test servers in place of its control loop.

Standard input holds `[host, CA path]` by name. It runs in its own process, because importing Ray
fixes that library's settings, and its command line configures logging.
"""

import json
import sys
from functools import partial
from unittest.mock import patch

import requests
from ray.autoscaler._private.kuberay import node_provider, run_autoscaler

from goant.cluster import autoscaler


def list_pods(host, ca_path):
    build_url = partial(node_provider.url_from_resource, kubernetes_host=host)
    with (
        patch.object(node_provider, "url_from_resource", build_url),
        patch.object(node_provider, "load_k8s_secrets", lambda: ({}, ca_path, None)),
    ):
        try:
            return node_provider.KubernetesHttpApiClient("goant").get("pods")
        except requests.exceptions.SSLError as error:
            return str(error)


def main():
    servers = json.load(sys.stdin)
    default_results = {name: list_pods(*server) for name, server in servers.items()}

    def print_results(cluster_name, cluster_namespace, gcs_address=None):
        results = {name: list_pods(*server) for name, server in servers.items()}
        cluster = [cluster_name, cluster_namespace]
        print(json.dumps({"cluster": cluster, "default": default_results, "deployed": results}))

    with patch.object(run_autoscaler, "run_kuberay_autoscaler", print_results):
        autoscaler.main()


if __name__ == "__main__":
    main()
