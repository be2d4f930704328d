"""Infers the plausible range of a numeric predictor, and detects probable missing-value codes."""

import re

import numpy as np
import pandas as pd

#: Such as 9, 99, 998, 9999, 99.9, 777 and 888.
_CODE_PATTERN = re.compile(r"9*[5-9]|9+\.9+|7+|8+")
MAX_CODES = 4
#: On a scale, -1 is at least this frequent relative to the rarer of 0 and 1.
MIN_SCALE_RATIO = 0.1
#: A scale with few negative values reaches at most this many times as far above 0 as below it.
MAX_SCALE_ASYMMETRY = 5
#: No measurement is this large, and sums of larger values can overflow. Programs use such values as missing codes.
MAX_MAGNITUDE = 1e30


def find_likely_codes(values: pd.Series) -> list[float]:
    """Return probable missing-value codes: negative integers outside a scale, or extreme values such as 999."""
    counts = values.value_counts().sort_index()
    low_codes = _find_negative_codes(counts)
    if not low_codes:
        low_codes = [-code for code in _find_high_codes(counts.rename(lambda value: -value).sort_index())]
    return sorted(low_codes + _find_high_codes(counts.drop(low_codes)))


def is_code_shaped(value: float) -> bool:
    return _CODE_PATTERN.fullmatch(f"{abs(value):.10g}") is not None


def _find_negative_codes(counts: pd.Series) -> list[float]:
    """Return negative codes. Unlike them, a scale continues from 0 to -1 and -2 with no gap or drop in frequency."""
    negative_values = counts.index[counts.index < 0][::-1]
    if len(negative_values) == len(counts) or (negative_values % 1 != 0).any():
        return []
    run_length = int((negative_values == -1 - np.arange(len(negative_values))).sum())
    outside_run = negative_values[run_length:]
    if len(negative_values) > MAX_CODES and (run_length > MAX_CODES or not all(map(is_code_shaped, outside_run))):
        return []
    neighbour_count = min(counts.get(0, 0), counts.get(1, 0))
    is_asymmetric = (
        counts.index[~counts.index.map(is_code_shaped).to_numpy(bool)].max() > MAX_SCALE_ASYMMETRY * run_length
    )
    if run_length < 2 or is_asymmetric or not neighbour_count or counts[-1] < MIN_SCALE_RATIO * neighbour_count:
        return negative_values.tolist()
    return [value for value in outside_run if is_code_shaped(value) and value < -run_length - 3]


def _find_high_codes(counts: pd.Series) -> list[float]:
    for code_count in range(min(MAX_CODES, len(counts) - 2), 0, -1):
        lower_counts = counts.iloc[:-code_count]
        upper_counts = counts.iloc[-code_count:]
        gap = upper_counts.index[0] - lower_counts.index[-1]
        span = lower_counts.index[-1] - lower_counts.index[0]
        is_spike = upper_counts.sum() >= max(
            5, 3 * lower_counts.iloc[-1]
        )  # A real measurement's frequency falls in its tail.
        is_separated = gap >= span or (is_spike and gap >= span / 5)
        if is_separated and gap > 1 and all(_CODE_PATTERN.fullmatch(f"{value:.10g}") for value in upper_counts.index):
            return upper_counts.index.tolist()
    return []


def find_outlier(values: pd.Series) -> float | None:
    """Return the maximum if it is far above many other values, as a data-entry error would be."""
    unique_values = np.unique(values.dropna())
    if len(unique_values) > 10 and unique_values[-1] - unique_values[-2] > 2 * (unique_values[-2] - unique_values[0]):
        return float(unique_values[-1])
    return None


def compute_plausible_range(values: pd.Series) -> tuple[float, float]:
    """Return limits that admit new extremes, but not typos or codes such as -1 or 999. Ages 18 to 80 give 9 to 111."""
    values = values[values != find_outlier(values)]
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high > max(1, 4 * values.median()):  # A long tail, as most counts have.
        return 0, 3 * high
    margin = high / 2 - low / 2
    return max(low - margin, low / 2) if low >= 0 else low - margin, high + margin
