"""Cases whose scores and true classes are known."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from risksets.data.cohort import Cohort
from risksets.data.splits import Split, get_subject_ids
from risksets.estimators.conformal.calibration import Alpha, Calibration, Confidence


@dataclass(frozen=True)
class ScoredSamples:
    """Labelled cases with their scores. Classes are indices, the most serious first."""

    scores: NDArray[np.float64]  # (cases, classes)
    labels: NDArray[np.intp]  # (cases,)
    subject_ids: NDArray[np.intp]  # (cases,) equal for one subject's cases
    row_indices: NDArray[np.intp]  # (cases,) into the cohort's `cases`

    def __post_init__(self) -> None:
        # With few classes, NumPy is several times faster on contiguous columns than on contiguous rows.
        object.__setattr__(self, "scores", np.asfortranarray(self.scores))

    @classmethod
    def from_splits(cls, scores: NDArray[np.float64], cohort: Cohort, *splits: Split) -> Self:
        rows = cohort.select_rows(*splits)
        return cls(scores, cohort.get_labels(*splits), get_subject_ids(rows, cohort.study), rows.index.to_numpy())

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, selector: NDArray) -> Self:
        indices = np.flatnonzero(selector) if selector.dtype == bool else selector
        return type(self)(**{name: array.T.take(indices, axis=-1).T for name, array in vars(self).items()})

    @property
    def class_counts(self) -> NDArray[np.intp]:
        return np.bincount(self.labels, minlength=self.scores.shape[1])

    @property
    def top_class(self) -> NDArray[np.intp]:
        """The class with the highest score; of tied classes, the most serious."""
        return self.scores.argmax(axis=1)

    @property
    def margins(self) -> NDArray[np.float64]:
        """The gap between each case's top two scores, rounded so that equal numbers of votes give equal gaps."""
        ordered = np.sort(self.scores, axis=1)
        return (ordered[:, -1] - ordered[:, -2]).round(9)

    @property
    def top_class_sets(self) -> NDArray[np.bool_]:
        """The top class as a singleton set, so that it can be measured like any set."""
        return np.eye(self.scores.shape[1], dtype=bool)[self.top_class]

    def select_first_cases(self) -> Self:
        """The first case of each subject, for tests that need independent observations."""
        return self[np.unique(self.subject_ids, return_index=True)[1]]

    def compute_thresholds(self, alpha: Alpha, confidence: Confidence | None = None) -> NDArray[np.float64]:
        """A threshold for each class, from calibrating on these cases."""
        (thresholds,) = Calibration(self.scores, self.labels).compute_thresholds(alpha, (), confidence)
        return thresholds

    def predict_sets(self, calibration: ScoredSamples, alpha: Alpha) -> NDArray[np.bool_]:
        """These cases' sets, with thresholds from the `calibration` cases."""
        return Calibration(calibration.scores, calibration.labels).predict_sets(self.scores, alpha)

    def randomize_scores(self, seed: int) -> Self:
        """The same cases with scores that sum to 1 and carry no information: the null comparator."""
        return replace(self, scores=np.random.default_rng(seed).dirichlet(np.ones(self.scores.shape[1]), len(self)))

    def break_ties(self, seed: int) -> Self:
        """The same cases with noise added, so that no two scores are equal. For experiments, never for forecasts."""
        noise = np.random.default_rng(seed).uniform(0, 1e-9, self.scores.shape)
        return replace(self, scores=self.scores + noise)
