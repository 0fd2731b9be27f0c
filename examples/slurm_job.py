"""Select factors on a SLURM cluster, through dask-jobqueue.

Install first_py with its `cluster` extra where every node can see it, edit JOB_OPTIONS for your
site, and run this on a node that may submit jobs:

    python examples/slurm_job.py PARQUET_DIRECTORY TARGET_COLUMN

The workers read the files, so every node must see them. Only a sample of the rows comes back.

Dask executes any code that it receives, so every connection requires a TLS key generated for the
run. The workers read it from your home directory, in owner-only files that are deleted when the
run ends. Dask's HTTP servers cannot be disabled: they listen on 127.0.0.1, with no routes.
"""

import argparse

import dask
import dask.dataframe as dd
from dask_jobqueue import SLURMCluster
from distributed import Client

import first_py

JOB_COUNT = 4
JOB_OPTIONS = {
    "queue": "compute",
    "walltime": "01:00:00",
    # One process with many threads: Arrow and the kernels release the GIL. Each thread holds a
    # partition at a time.
    "cores": 16,
    "processes": 1,
    "memory": "32GB",
    "job_script_prologue": [
        # Numba's cache has no lock, so keep it off the shared disk.
        'export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/numba-$SLURM_JOB_ID"',
        "export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True",
        "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'",
    ],
    "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
}
CLUSTER_OPTIONS = {
    "security": True,
    "shared_temp_directory": "~",  # Holds the keys, so every node must mount it.
    "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}
DASK_CONFIG = {"distributed.scheduler.http.routes": []}


def main():
    parser = argparse.ArgumentParser(description="Select factors on a SLURM cluster.")
    parser.add_argument("files", help="a Parquet file, or a directory of them")
    parser.add_argument("y", help="the name of the target column")
    arguments = parser.parse_args()

    with (
        dask.config.set(DASK_CONFIG),
        SLURMCluster(**JOB_OPTIONS, **CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=JOB_COUNT)
        # Jobs that leave the queue later join the run as they arrive.
        client.wait_for_workers(1)
        print(first_py.first(dd.read_parquet(arguments.files), arguments.y, backend=client))


if __name__ == "__main__":
    main()
