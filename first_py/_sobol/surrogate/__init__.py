"""A surrogate of a simulator, which can be evaluated wherever its inputs' distributions reach.

- `marginals` and `dictionary` tabulate each input's distribution and its orthonormal functions.
- `surface` defines the surrogate of one output: chaos expansions, combined by one of `structures`.
- `search` picks the structure, by fits from `smooth_fit`, `composite_fit` and `inequality_fit`.
- `quadrature` and `analysis` integrate a surface, to give indices and their errors.
"""
