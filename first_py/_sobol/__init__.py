"""Variance-based sensitivity analysis: Sobol' indices, Shapley effects and effect curves.

`estimators` is the entry point, and chooses between two approaches:

- For independent inputs, a polynomial chaos expansion (`chaos_*`) gives the ANOVA decomposition
  (`anova`, `variance_components`). Each index is a weighted sum of its components.
- For dependent inputs and for the published method, a `SubsetScorer` estimates E[Var(y | S)] for
  subsets S of factors. Each index is a combination of those scores (`indices`, `shapley`).

Throughout, the signal variance is Var E[y | X], which is the denominator of every index.
"""
