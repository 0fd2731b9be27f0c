"""The small records that explain a `Selection`: clusters, interactions and held-out scores."""

from dataclasses import dataclass

from first_py._plots import MAX_NAME_LENGTH, truncate_name


@dataclass(frozen=True)
class Cluster:
    """Selected factors that mask each other: each adds little, since the others replace it.

    Attributes
    ----------
    factors : tuple of str
        The members, the most important first.
    importance, std_error : float
        The fraction of the explained variance that is lost without all of them, and its error.
    """

    factors: tuple[str, ...]
    importance: float
    std_error: float

    def _format_label(self) -> str:
        """Return the names of the members, or the first and a count if they do not fit."""
        label, suffix = " + ".join(self.factors), f" + {len(self.factors) - 1} more"
        if len(label) <= MAX_NAME_LENGTH:
            return label
        return truncate_name(self.factors[0], MAX_NAME_LENGTH - len(suffix)) + suffix


@dataclass(frozen=True)
class Interaction:
    """Two factors, each of which changes the effect of the other.

    Attributes
    ----------
    factors : tuple of str
        The two names, in column order.
    importance : float
        The fraction of the explained variance that is lost if no term may use both. A product of
        three factors counts for each of its pairs.
    """

    factors: tuple[str, str]
    importance: float


@dataclass(frozen=True)
class HeldOutScores:
    """The scores of a model on rows that it was not fitted to.

    The selection and the fit are both repeated without each fold of the rows.

    Attributes
    ----------
    row_count : int
        The number of rows that were scored.
    r_squared : float or None
        As `FittedModel.score`, with the rows' weights. None for a censored y.
    error, baseline_error : float or None
        The root mean squared error, or for classes the fraction misclassified; and that of always
        predicting the mean, or the most frequent class. None for several outputs.
    auc : float or None
        The area under the ROC curve, for two classes.
    concordance : float or None
        Harrell's concordance within the folds, for a censored y.
    """

    row_count: int
    r_squared: float | None
    error: float | None = None
    baseline_error: float | None = None
    auc: float | None = None
    concordance: float | None = None
