"""The ways in which latent functions f0, f1, ... combine into a response.

=============  ======================================  ===================================
name           response                                as in
=============  ======================================  ===================================
smooth         f0
hinge          f0 ± max(0, f1, ...)                    the weakest of several failure modes
exponential    f0 ± exp(f1) ± ...                      a sum of power laws
sigmoid        f0 + expit(f1 / width) f2               saturation, or a gradual transition
jump           f0 + [f1 > 0] f2                        a change of regime
event          Φ(f0 / width)                           a failure indicator
=============  ======================================  ===================================

A latent function is mostly linear, so it acts as a learned combination of the inputs.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr

type StructureName = Literal["smooth", "hinge", "exponential", "sigmoid", "jump", "event"]

# Keeps the square of an exponential finite in single precision.
_MAX_EXPONENT = 30


class Structure(NamedTuple):
    """A structure of the module's table.

    Attributes
    ----------
    name
    signs
        For each of f1, f2, ...: the sign of its term in a hinge or an exponential.
    width
        The scale over which a kink or a transition is rounded.
    """

    name: StructureName
    signs: tuple = ()
    width: float = 1.0

    def combine_latents(self, latents: Sequence[NDArray]) -> NDArray:
        """Return the response for `latents` of shape (1 + draws, rows): a mean, and then draws.

        The posterior is that of the linearized structure, so draws go through that too. Through the
        structure itself they would not fit the runs, where its functions offset each other.
        """
        match self.name:
            case "smooth":
                return latents[0]
            case "event":
                return ndtr(latents[0] / self.width)
            case "jump":
                return latents[0] + (latents[1] > 0) * latents[2]
        response, derivatives = self.linearize([latent[:1] for latent in latents])
        responses = response + (latents[0] - latents[0][:1])
        for latent, derivative in zip(latents[1:], derivatives, strict=True):
            responses[1:] += derivative * (latent[1:] - latent[:1])
        return responses

    def linearize(self, latents: Sequence[NDArray]) -> tuple[NDArray, list[NDArray]]:
        """Return the response, and its derivative in each of `latents` after the first."""
        base, *others = latents
        if self.name == "sigmoid":
            gate = expit(others[0] / self.width)
            return base + gate * others[1], [gate * (1 - gate) * others[1] / self.width, gate]
        if self.name == "exponential":
            terms = [
                sign * np.exp(np.minimum(latent, _MAX_EXPONENT))
                for sign, latent in zip(self.signs, others, strict=True)
            ]
            return base + sum(terms), terms
        peak = np.maximum(np.max(others, axis=0), 0)
        weights = [np.exp(np.maximum((f - peak) / self.width, -_MAX_EXPONENT)) for f in others]
        total = sum(weights) + np.exp(np.maximum(-peak / self.width, -_MAX_EXPONENT))
        sign = self.signs[0]
        response = base + sign * (peak + self.width * np.log(total))
        return response, [sign * weight / total for weight in weights]
