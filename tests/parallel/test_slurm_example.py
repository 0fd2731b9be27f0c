"""The SLURM example's settings and job script. No job is submitted."""

import os
import runpy
import shlex
import ssl
import stat
from itertools import pairwise
from pathlib import Path

import dask
import psutil
import pytest
from dask_jobqueue import SLURMCluster
from distributed import Client

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/slurm_job.py"))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The example's cluster with no jobs, and with its scheduler moved to loopback."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    options = dict(EXAMPLE["CLUSTER_OPTIONS"])
    assert options["scheduler_options"]["dashboard_address"].startswith("127.0.0.1:")
    options["scheduler_options"] = {**options["scheduler_options"], "host": "127.0.0.1"}
    with (
        dask.config.set(EXAMPLE["DASK_CONFIG"]),
        SLURMCluster(**EXAMPLE["JOB_OPTIONS"], **options) as slurm_cluster,
    ):
        yield slurm_cluster


def test_job_script_requests_the_resources(cluster):
    for part in ("-p compute", "--cpus-per-task=16", "--nthreads 16", "export NUMBA_CACHE_DIR="):
        assert part in cluster.job_script()


def test_scheduler_requires_a_certificate_and_has_no_http_routes(cluster):
    assert cluster.scheduler_address.startswith("tls://")
    listen_arguments = cluster.security.get_listen_args("scheduler")
    assert listen_arguments["require_encryption"]
    assert listen_arguments["ssl_context"].verify_mode == ssl.CERT_REQUIRED
    assert cluster.scheduler.http_application.wildcard_router.rules == []
    sockets = psutil.Process().net_connections("tcp")
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    with Client(cluster, set_as_default=False) as client:
        assert client.nthreads() == {}


def test_workers_use_tls_with_private_keys_and_have_no_http_routes(cluster):
    lines = cluster.job_script().strip().splitlines()
    arguments = shlex.split(lines[-1])
    option_values = dict(pairwise(arguments))
    assert option_values["--protocol"] == "tls://"
    assert option_values["--dashboard-address"] == "127.0.0.1:0"
    assert "--no-dashboard" in arguments
    for option in "--tls-ca-file", "--tls-cert", "--tls-key":
        mode = stat.S_IMODE(Path(option_values[option]).expanduser().stat().st_mode)
        assert mode == 0o600 or os.name == "nt"
    exports = [shlex.split(line)[1] for line in lines if line.startswith("export DASK_")]
    settings = dask.config.collect_env(dict(export.split("=") for export in exports))
    assert dask.config.get("distributed.worker.http.routes", config=settings) == []
    assert dask.config.get("distributed.comm.require-encryption", config=settings) is True
