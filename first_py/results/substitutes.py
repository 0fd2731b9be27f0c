"""`Substitutes`: the factors that can replace each selected factor."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
lazy from matplotlib.axes import Axes

from first_py import _plots
from first_py.results.base import FactorResult
from first_py.results.display import Columns, Display, format_fraction, format_names


@dataclass(frozen=True)
class Substitute:
    """The change in the selection when one selected factor is excluded.

    Attributes
    ----------
    factor : str
        The name of the excluded factor.
    alone : float
        The fraction of Var y that the factor explains alone.
    replacements : tuple of str
        The factors that enter the selection when it is excluded.
    partners : tuple of str
        The selected factors that already carry its information.
    loss : float
        The fraction of Var y that is lost when it is excluded.
    """

    factor: str
    alone: float
    replacements: tuple[str, ...]
    partners: tuple[str, ...]
    loss: float


@dataclass(frozen=True, eq=False, repr=False)
class Substitutes(FactorResult):
    """A `Substitute` for each selected factor. Index it by name, or iterate over the entries.

    Attributes
    ----------
    entries : tuple of Substitute
        One for each selected factor.
    explained_variance : float
        The fraction of Var y that the selection explains with no factor excluded.
    method : {"calibrated", "published"}
        The method of each selection.
    """

    entries: tuple[Substitute, ...]
    explained_variance: float
    method: str

    def __getitem__(self, factor: str) -> Substitute:
        factors = self._get_factor_names()
        if factor not in factors:
            selected = format_names(factors) or "none"
            raise KeyError(f"{factor!r} is not the name of a selected factor ({selected}).")
        return self.entries[factors.index(factor)]

    def __contains__(self, item: object) -> bool:
        return item in self._get_factor_names() or item in self.entries

    def __iter__(self) -> Iterator[Substitute]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw `alone` and `loss` of each entry as paired bars on `ax`, and return the Axes."""
        return _plots.plot_grouped_bars(
            self._get_factor_names(),
            {
                "explained alone": np.array([entry.alone for entry in self]),
                "lost when barred": np.array([entry.loss for entry in self]),
            },
            title=self._format_title(),
            xlabel="Share of Var y",
            ax=ax,
        )

    def _get_factor_names(self) -> list[str]:
        return [entry.factor for entry in self]

    def _format_title(self) -> str:
        if not self.entries:
            return "No factor selected, so none has a substitute"
        return f"Substitutes for {_plots.format_count(len(self), 'selected factor')}"

    def _build_columns(self) -> Columns:
        return {
            field.name: [getattr(entry, field.name) for entry in self]
            for field in fields(Substitute)
        }

    def _build_display(self) -> Display:
        explained = format_fraction(self.explained_variance)
        return Display(
            f"{self._format_title()} ({self.method})",
            self._build_columns(),
            range(len(self)),
            [f"Explained with nothing barred: {explained} of Var y."],
        )
