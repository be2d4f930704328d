"""Fixtures and settings that several packages' tests share."""

import os

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from risksets.data.builtin import sources
from risksets.data.cohort import Cohort
from risksets.data.splits import SPLITS
from risksets.data.study import Study
from risksets.errors import DataUnavailableError, InputError
from risksets.evaluation.scored_samples import ScoredSamples
from risksets.runner.pdf import find_browsers

# pyproject.toml makes deprecations errors in this process. Kernels and commands that a test starts inherit this.
os.environ["PYTHONWARNINGS"] = "error::DeprecationWarning,error::FutureWarning"
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """For tests that need the public files: they skip without them, but never in CI."""
    try:
        for source in sources.ALL_SOURCES:
            source.fetch()
    except DataUnavailableError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="module")
def browser():
    try:
        executable, *_ = find_browsers()
    except InputError:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture(scope="session")
def make_scored_samples():
    """A factory of cases with the given scores and labels, one for each subject."""

    def build_samples(scores, labels):
        indices = np.arange(len(labels))
        return ScoredSamples(np.array(scores, float), np.array(labels), indices, indices)

    return build_samples


@pytest.fixture(scope="session")
def draw_scored_samples(make_scored_samples):
    """A factory of calibrated cases: three Dirichlet scores, and a label sampled with those probabilities."""

    def draw_samples(sample_count, seed=0, concentration=(1, 2, 3)):
        rng = np.random.default_rng(seed)
        scores = rng.dirichlet(concentration, sample_count)
        return make_scored_samples(scores, (rng.random((sample_count, 1)) > scores.cumsum(axis=1)[:, :-1]).sum(axis=1))

    return draw_samples


@pytest.fixture(scope="session")
def make_cohort():
    """A factory of cohorts with an outcome `y` of a, b or c. `group` is audited; the other columns are predictors."""

    def build_cohort(y, split="training", settings=None, **columns):
        cases = pd.DataFrame({"y": list(y), "x": 0} | columns)
        predictors = [name for name in cases if name not in ("y", "group", *(settings or {}).values())]
        audit = ["group"] if "group" in cases else []
        study = Study(outcome="y", classes=list("abc"), predictors=predictors, audit=audit, **(settings or {}))
        splits = pd.Series(split, cases.index).astype(pd.CategoricalDtype(SPLITS))
        return Cohort("synthetic", study, cases, splits, cases[audit])

    return build_cohort
