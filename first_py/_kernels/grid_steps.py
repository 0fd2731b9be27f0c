"""The greatest common divisor of floating-point numbers with rounding errors."""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import kernel

# A divisor must exceed this multiple of the remainder's error bound, or a remainder of zero could
# not be distinguished from others.
_MIN_DIVISOR_TO_ERROR_RATIO = 3.0


@kernel
def find_grid_steps(
    gaps: NDArray[np.float64], tolerances: NDArray[np.float64], steps: NDArray[np.float64]
) -> None:
    """For each row of `gaps`, find the largest step of which every gap is a multiple.

    This is the extended Euclidean algorithm with error bounds.

    Parameters
    ----------
    gaps
        Shape (rows, gaps). Each row is sorted, so that each gap refines the step for the next.
    tolerances
        Shape (rows,). A positive bound on the error of a gap.
    steps
        The output, of shape (rows,). It is 0 if the errors are too large to determine a step, and
        infinite if all gaps are 0.
    """
    for row in range(gaps.shape[0]):
        tolerance = tolerances[row]
        step, step_error = np.inf, tolerance
        previous_gap = 0.0
        for index in range(gaps.shape[1]):
            gap = gaps[row, index]
            if gap == previous_gap:
                continue
            previous_gap = gap
            if step == np.inf:
                step = gap
            # The Bezout coefficients satisfy remainder = gap_coef * gap + step_coef * step, and
            # the previous ones give `divisor`.
            divisor, previous_gap_coef, previous_step_coef = gap, 1.0, 0.0
            remainder, gap_coef, step_coef = step, 0.0, 1.0
            while True:
                quotient = np.rint(divisor / remainder)
                divisor, remainder = remainder, divisor - quotient * remainder
                previous_gap_coef, gap_coef = gap_coef, previous_gap_coef - quotient * gap_coef
                previous_step_coef, step_coef = step_coef, previous_step_coef - quotient * step_coef
                error = abs(gap_coef) * tolerance + abs(step_coef) * step_error
                if not _MIN_DIVISOR_TO_ERROR_RATIO * error < abs(divisor):
                    step = 0.0
                    break
                if abs(remainder) <= error:
                    step = gap / abs(step_coef)
                    step_error = tolerance / abs(step_coef)
                    break
            if step == 0.0:
                break
        steps[row] = step
