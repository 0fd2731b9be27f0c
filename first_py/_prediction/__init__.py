"""The penalized model: splines and their interactions, fitted on one Gram matrix, with a link.

`training` copies a call's rows, `forward_path` chooses blocks of terms, `subsets` chooses factors
among them, and `fitting` turns them into the arrays of a `first_py.FittedModel`.
`explainer` derives effect curves and interactions from that model and its rows, and
`contributions` explains single rows.
"""
