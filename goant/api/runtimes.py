"""Selects this machine or a Ray cluster."""

from contextlib import AbstractContextManager, nullcontext

from goant.runs.jobs.backends import LOCAL_BACKEND, Backend


def open_backend(ray: str | None, run_name: str) -> AbstractContextManager[Backend]:
    """`ray` is None, `local` or the address of a cluster. Ray is imported only if it is used."""
    if ray is None:
        return nullcontext(LOCAL_BACKEND)
    from goant.cluster.backend import open_ray_backend

    return open_ray_backend(ray, run_name)
