"""Using the rows beyond a sample, in passes that keep only sums.

`encoder` bins any batch as the sample was binned. `passes` sums the residuals of a fit over all
batches. `refinement` turns those sums into a response for the sample that is as informative as all
the rows, so that the search on it needs no second implementation.
"""
