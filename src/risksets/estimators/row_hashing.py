"""Detect a model's training rows from their hashes, without storing the rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def hash_rows(cases: NDArray[np.float64], labels: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Return one hash per row. Rows with equal predictors and label have equal hashes."""
    frame = pd.DataFrame(cases, copy=False).assign(label=labels)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def contains_training_rows(training_hashes: NDArray[np.uint64], query_hashes: NDArray[np.uint64]) -> bool:
    """Return whether `query_hashes` match `training_hashes` far more often than the hashes of new rows would.

    Different subjects often have identical rows, so a match alone is not evidence. Leave-one-out counts on the training
    rows give the expected rates for a new row: it has no match about as often as a training row is unique, and exactly
    one match about as often as a training row occurs twice.
    """
    unique_training, training_counts = np.unique(training_hashes, return_counts=True)
    unique_query, query_counts = np.unique(query_hashes, return_counts=True)
    match_counts = pd.Series(training_counts, unique_training).reindex(unique_query, fill_value=0).to_numpy()
    size_ratio = len(query_hashes) / len(training_hashes)

    expected_unmatched = size_ratio * (training_counts == 1).sum()
    if (query_counts <= match_counts).all() and (expected_unmatched >= 20 or len(query_hashes) == len(training_hashes)):
        return True

    matches_all_training = match_counts.sum() == len(training_hashes) and len(query_hashes) <= 2 * len(training_hashes)
    if matches_all_training and (query_counts >= match_counts).all() and (training_counts == 1).sum() >= 20:
        return True  # Every training row is present, including the unique ones.

    expected_single_matches = size_ratio * 2 * (training_counts == 2).sum()
    single_matches = ((match_counts == 1) & (query_counts == 1)).sum()
    return bool(single_matches > 3 * expected_single_matches + 0.05 * len(query_hashes) + 10)
