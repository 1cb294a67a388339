"""The numbers that programs write, by convention, in place of a missing value."""

import numpy as np

INTEGER_LIMITS = [
    sign * (2.0**bits - less) for bits in (15, 16, 31, 32, 63, 64) for less in (0, 1) for sign in (1, -1)
]
POWERS_OF_TEN = [float(f"{sign}1e{power}") for sign in "+-" for power in range(6, 30)]
_FILL = 1e30  # From here on, every value is taken for some format's fill value.
_RUNS = ["999", "99999.9", *(digit * count for digit in "987" for count in range(4, 16))]
_RUNS += [run + end for run in ("999", "9999") for end in (".9", ".99", ".999", ".25")]
_CODES = np.array([*INTEGER_LIMITS, *POWERS_OF_TEN, -99, -99.9, -99.99, -99.999])
_CODES = np.append(_CODES, [float(sign + run) for sign in "+-" for run in _RUNS])
_CODES = np.union1d(_CODES, _CODES.astype(np.float32))


def are_conventional(values: np.ndarray | float) -> np.ndarray:
    """Runs of nines, the limits of integer types, large powers of ten, and the fill values of floats."""
    return np.isin(values, _CODES) | (np.abs(values) >= _FILL)
