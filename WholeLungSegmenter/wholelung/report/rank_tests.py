"""Two-sided rank tests with exact p-values for small samples, ties included.

scipy approximates Spearman's p at every sample size, and Wilcoxon's whenever there are ties. Importing scipy.stats
also takes longer than writing a report, so the distributions come from scipy.special.
"""

import numpy as np
from scipy import special

# The exact distributions take time exponential and cubic in the sample size. Beyond these, the approximations hold.
_MAX_EXACT_SPEARMAN_SIZE = 12
_MAX_EXACT_WILCOXON_SIZE = 100


def compute_spearman(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return Spearman's r and p for two samples of equal length, neither of them constant."""
    x_ranks = _compute_doubled_ranks(x)
    y_ranks = _compute_doubled_ranks(y)
    r = float(np.corrcoef(x_ranks, y_ranks)[0, 1])
    if len(x) > _MAX_EXACT_SPEARMAN_SIZE:
        # The two tails of Student's t with n - 2 degrees of freedom, at t = r sqrt((n - 2) / (1 - r²)).
        return r, float(special.betainc(len(x) / 2 - 1, 0.5, 1 - r**2))
    # counts[subset, total]: the number of ways to pair the first x ranks with this subset of the y ranks, for each
    # total of their products.
    total_count = int(np.sort(x_ranks) @ np.sort(y_ranks)) + 1
    counts = np.zeros((2 ** len(x), total_count), np.int32)
    counts[0, 0] = 1
    for subset in range(len(counts) - 1):
        for index, y_rank in enumerate(y_ranks):
            if not subset >> index & 1:
                product = x_ranks[subset.bit_count()] * y_rank
                counts[subset | 1 << index, product:] += counts[subset, : total_count - product]
    return r, _compute_tail_probability(counts[-1], int(x_ranks @ y_ranks), len(x) * (len(x) + 1) ** 2)


def compute_wilcoxon_p(differences: np.ndarray) -> float:
    """Return the p of the signed-rank test. Zero differences are discarded, and at least one must remain."""
    differences = differences[differences != 0]
    ranks = _compute_doubled_ranks(np.abs(differences))
    if len(differences) > _MAX_EXACT_WILCOXON_SIZE:
        z = np.sign(differences) @ ranks / np.linalg.norm(ranks)
        return float(2 * special.ndtr(-abs(z)))
    counts = np.zeros(ranks.sum() + 1)
    counts[0] = 1
    for rank in ranks:
        counts[rank:] += counts[:-rank].copy()
    return _compute_tail_probability(counts, ranks[differences > 0].sum(), ranks.sum() / 2)


def _compute_doubled_ranks(values: np.ndarray) -> np.ndarray:
    """Doubling makes the mean rank of tied values an integer."""
    sorted_values = np.sort(values)
    return np.searchsorted(sorted_values, values, "left") + np.searchsorted(sorted_values, values, "right") + 1


def _compute_tail_probability(counts: np.ndarray, observed: float, expected: float) -> float:
    """Return the probability of a statistic at least as far from `expected`. `counts` is indexed by the statistic."""
    is_as_extreme = np.abs(np.arange(len(counts)) - expected) >= abs(observed - expected)
    return float(counts[is_as_extreme].sum(dtype=float) / counts.sum(dtype=float))
