import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from risksets.evaluation.set_counts import SetCounts

CASES = st.lists(
    st.tuples(st.sets(st.integers(0, 2)), st.integers(0, 2), st.sampled_from(["a", "b", None])), min_size=1
)


def compute_mean(values):
    return np.mean(values) if values else np.nan


@given(CASES)
def test_metrics_equal_a_count_over_python_sets(cases):
    class_sets, labels, groups = zip(*cases, strict=True)
    sets = np.array([[index in selected for index in range(3)] for selected in class_sets])
    counts = SetCounts.from_sets(sets, np.array(labels), pd.Categorical(groups, ["a", "b"]))

    for index, group in enumerate("ab"):
        rows = [(selected, label) for selected, label, name in cases if name == group]
        expected = [compute_mean([label in selected for selected, label in rows if label == k]) for k in range(3)]
        np.testing.assert_allclose(counts.by_group.class_coverage[index], expected)
        np.testing.assert_allclose(counts.by_group.mean_set_size[index], compute_mean([len(row[0]) for row in rows]))

    overall = counts.overall
    assert overall.coverage == pytest.approx(compute_mean([label in selected for selected, label, _ in cases]))
    for index, code in enumerate(overall.singleton_codes):
        singleton_labels = [label for selected, label, _ in cases if selected == {index}]
        assert overall.issued_counts[code] == len(singleton_labels)
        assert overall.correct_counts[code] == singleton_labels.count(index)
