"""Run KubeRay's autoscaler without strict X.509 checks: `python -m goant.cluster.autoscaler ARGS`.

Since Python 3.13, urllib3 sets `VERIFY_X509_STRICT`, which rejects a cluster CA that has no key
identifier (older EKS clusters) or no key usage (MicroK8s). Ray's client for the Kubernetes API has
no option for this. The chain, the validity period and the host name are still verified.
"""

import ssl
import sys
from functools import partial
from importlib.metadata import entry_points

from urllib3 import connection
from urllib3.util import create_urllib3_context


def disable_strict_x509_checks() -> None:
    """Clear `VERIFY_X509_STRICT` for all later urllib3 connections of this process."""
    create_context = partial(create_urllib3_context, verify_flags=ssl.VERIFY_X509_PARTIAL_CHAIN)
    connection.create_urllib3_context = create_context


def main() -> None:
    disable_strict_x509_checks()
    sys.argv[1:1] = ["kuberay-autoscaler"]
    entry_points(group="console_scripts")["ray"].load()()


if __name__ == "__main__":
    main()
