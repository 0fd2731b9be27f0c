"""The methods that are called on a result, before it is pickled and after it is loaded."""

import pandas as pd

import first_py
from first_py import linear


def call_methods(result, X_new):
    """Return the outputs of the methods of `result`. `X_new` goes to `predict` or `transform`."""
    outputs = {"printed": repr(result)}
    if isinstance(result, first_py.FirstSelector):
        outputs["params"] = result.get_params()
        outputs["names"] = result.get_feature_names_out()
        outputs["transformed"] = pd.DataFrame(result.transform(X_new)).astype(str).to_numpy()
        return outputs
    frame = result.to_frame()
    outputs["frame"] = {name: frame[name].to_numpy() for name in frame}
    for method in "confidence_interval", "credible_interval":
        if hasattr(result, method):
            outputs[method] = getattr(result, method)(0.9)
    if hasattr(result, "predict"):
        outputs["predicted"] = result.predict(X_new)
    model = result.model if isinstance(result, linear.Selection) else result
    if isinstance(model, linear.LinearModel):
        outputs["limits"] = model.predict(X_new, interval="prediction")
        outputs["cooks_distance"] = model.influence().cooks_distance
        outputs["dfbetas"] = model.dfbetas()[0]
        outputs["anova"] = linear.anova(model)["sum_sq"]
        outputs["drop1"] = linear.drop1(model)["rss"]
        outputs["add1"] = linear.add1(model)["rss"]
        outputs["updated"] = linear.update(model, "log(. + 9) ~ .").predict(X_new)
    return outputs
