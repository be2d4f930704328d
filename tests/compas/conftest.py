import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def synthetic_rows():
    """Subjects whose score is linear in age and priors, plus one point if they are African-American."""
    rng = np.random.default_rng(0)
    row_count = 1500
    is_black = rng.random(row_count) < 0.5
    rows = pd.DataFrame(
        {
            "age": rng.integers(20, 60, row_count) - 2 * is_black,
            "priors_count": rng.poisson(1 + is_black),
            "juv_fel_count": rng.poisson(0.1, row_count),
            "juv_misd_count": rng.poisson(0.1, row_count),
            "sex": rng.choice(["Female", "Male"], row_count),
            "race": np.where(is_black, "African-American", "Caucasian"),
            "c_charge_degree": rng.choice(["F", "M"], row_count),
        },
        index=rng.permutation(row_count) + 100,
    )
    return rows.assign(decile_score=8 - rows["age"] / 10 + rows["priors_count"] / 2 + is_black)
