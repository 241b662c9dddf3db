"""Means with their 95% intervals, in Markdown tables."""

import numpy as np
from scipy import stats
from tabulate import tabulate


def interval(values, digits=3):
    """The mean ± half the width of its 95% t interval."""
    values = np.asarray(values, float)
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.{digits}f} ± {half:.{digits}f}"


def show(title, headers, rows):
    print(f"\n{title}\n\n{tabulate(rows, headers, tablefmt='github', disable_numparse=True)}", flush=True)
