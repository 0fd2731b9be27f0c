"""Seeded data for the tests and the benchmarks. Nothing here measures or scores.

- `real_tables`: the registry of real tables, and their loaders.
- `plasmode`: real features with a simulated response.
- `functions`, `designs`: the registry of test functions, and experimental designs.
- `families`: selection problems whose size, function and noise are all random.
- `scenarios`, `held_out_scenarios`, `weighted`: selection problems of fixed size and function.
- `timing_tables`: synthetic tables of any shape.

Registry keys enter the seeds, so renaming a key changes its data.
"""
