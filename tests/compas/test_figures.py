import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from risksets.compas.figures import draw_boxes, plot_beeswarm
from risksets.compas.summaries import compare_with_published, tabulate_quantiles

ROWS = pd.DataFrame({"race": ["Asian"] * 4 + ["Other"] * 5, "score": [9.0] * 4 + [1, 2, 3, 4, 5]})


def test_small_group_reports_only_its_count():
    table = tabulate_quantiles(ROWS, "score", "race")
    assert table.loc["Asian"].dropna().to_dict() == {"subject_count": 4}
    assert table.loc["Other", ["subject_count", "percentile:25", "median"]].tolist() == [5, 2, 3]


def test_boxes_match_quantiles_and_counts():
    figure, axes = plt.subplots()
    draw_boxes(axes, tabulate_quantiles(ROWS, "score", "race"), "Score")
    assert [text.get_text() for text in axes.texts] == ["4", "5"]
    assert (axes.patches[1].get_y(), axes.patches[1].get_height()) == (2, 2)
    assert axes.get_xlabel() == "Race"
    plt.close(figure)


def test_agreement_uses_published_precision():
    table = compare_with_published(
        pd.Series({"a": 1.234, "b": 1.236}), {"a": 1.23, "b": 1.23, "absent": 1.23}, digits=2
    )
    assert table["agrees"].tolist() == [True, False, False]


def test_beeswarm_plots_every_value_with_seeded_jitter():
    values = pd.DataFrame({"Age": np.linspace(-1, 1, 50)})
    first, second = (plot_beeswarm(values, values, seed=0).axes[0].collections[0].get_offsets() for _ in range(2))
    plt.close("all")
    assert np.array_equal(first, second) and np.array_equal(first[:, 0], values["Age"])
