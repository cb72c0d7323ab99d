# Build from the repository root: docker build -f deploy/Dockerfile -t goant:0.2.0 .
# Ray requires the same Python patch version on every node.
FROM python:3.14.8-slim-trixie

# LightGBM needs libgomp, and KubeRay's probes may call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/*

# Add `queen` or `alphacfg` for the features that need PyTorch.
ARG EXTRAS=models
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir -c /source/constraints.txt "/source[${EXTRAS}]"

# Ray probes the clouds' metadata addresses unless it finds this file in HOME.
RUN useradd --uid 10001 --user-group --create-home goant \
    && echo '{}' > /home/goant/ray_bootstrap_config.yaml \
    && install -d -o goant -g goant /data /runs

# The ledger of holdout openings must outlive the container, so it is on the runs volume. The
# caches are under /tmp so that the root file system can be read-only. The object size inlines a
# round's sketches in the call, which is faster than Ray's object store.
ENV HOME=/home/goant \
    GOANT_LEDGER=/runs/goant-ledger.sqlite \
    XDG_CACHE_HOME=/tmp/cache \
    NUMBA_CACHE_DIR=/tmp/cache/numba \
    PYTHONUNBUFFERED=1 \
    RAY_max_direct_call_object_size=2000000 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled

USER 10001:10001
WORKDIR /home/goant
EXPOSE 8000
CMD ["goant", "serve", "--data", "/data", "--runs", "/runs", "--host", "0.0.0.0"]
