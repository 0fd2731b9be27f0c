import os
import sys

# Set before any library starts its thread pool. Child processes inherit these.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
os.environ["POLARS_MAX_THREADS"] = "1"

from benchmarks.cli import main  # noqa: E402

sys.exit(main())
