"""Fixtures that several test directories share."""

import pytest
from hypothesis import settings
lazy from distributed import Client, LocalCluster

from tests.support.workers import force_parallel_maps, record_tasks

# Property tests are seeded, and none may fail for the time that it takes.
settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dask_client():
    """A real cluster of two one-thread worker processes, on loopback and with no dashboard."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def worker_log(monkeypatch, tmp_path_factory):
    """Force every map onto its backend's workers, and return the log of where tasks ran."""
    force_parallel_maps(monkeypatch)
    return record_tasks(monkeypatch, tmp_path_factory.mktemp("worker_log"))
