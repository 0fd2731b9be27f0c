"""Setting up the model and the best subsets of a `Selection`, to be fitted on first use."""

from collections.abc import Sequence
from typing import Any

from first_py._api.common import CalibratedRun
from first_py._prediction.explainer import Explainer
from first_py._prediction.fitting import check_link
from first_py._prediction.target import read_training_target
from first_py._prediction.target_labels import TargetLabels, read_target_labels
from first_py._selection.candidates import build_selection_trainer
from first_py._selection.cross_validation import CrossValidator
from first_py.model import DeferredFit


def defer_fit(
    run: CalibratedRun,
    effect_factors: Sequence[int],
    task: str,
    link: str,
    positive_class: Any,
) -> DeferredFit:
    """Copy from the user's data what the model of `run` needs, and check the options against y.

    `effect_factors` are the factors that get effect curves, in their order.
    """
    selection, source = run.selection, run.source
    trainer = selection.trainer
    if trainer is None or not selection.added:
        # A path among the selected factors alone spends all its pairs and terms on them.
        trainer = build_selection_trainer(selection.fit.model, source, selection.selected)
    target = read_training_target(trainer.training.table, source, task)
    labels = read_target_labels(source, target.classes, positive_class)
    if trainer.training.table.rows.events is not None:
        if link not in ("auto", "log"):
            raise ValueError(f"With event, link must be 'auto' or 'log', not {link!r}.")
        # The target is already on the scale of the link.
        link, labels = "identity", TargetLabels(source.outputs.names[0], source.outputs.names)
    check_link(link, target)
    target = target._replace(labels=labels)
    explainer = Explainer(trainer, selection.selected, target, link, effect_factors, source)
    validator = CrossValidator(run.fit.model.dataset, trainer.training, target, run.config)
    return DeferredFit(explainer, selection.trainer or trainer, validator)
