"""Matches cases and subjects to a model's fitted splits by identifier and date, never by predictor values."""

from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from risksets.agency.manifest import FittedSplit
from risksets.agency.model import HashedSample, Model
from risksets.data.cohort import Cohort
from risksets.data.readers.values import is_missing_token

#: The hash of a missing identifier. It is never stored, so it matches nothing.
MISSING_HASH = 0
_NO_HASHES = np.empty(0, np.uint64)


class Overlap(NamedTuple):
    """Masks over the rows of a file, for one split of a model."""

    #: The row's id is that of a case in the split.
    is_same_case: NDArray[np.bool_]
    #: The row's subject has a case in the split.
    is_same_subject: NDArray[np.bool_]
    #: Neither an identifier nor a date shows that the row is new.
    is_unverified: NDArray[np.bool_]


def hash_identifiers(identifiers: pd.Series, role: str) -> NDArray[np.uint64]:
    """Hash each identifier with its `role`, "id" or "person", as docs/model-format.md specifies."""
    codes, unique_strings = pd.factorize(identifiers.fillna("").astype("str"))
    text = pd.Series(unique_strings).str.normalize("NFKC").str.replace(r"\s+", "", regex=True).str.lower()
    # A spreadsheet may drop an identifier's leading zeros, and a statistics program may add ".0".
    normalized = text.str.replace(r"\.0+$", "", regex=True).str.lstrip("0")
    digests = b"".join(blake2b(f"{role}:{name}".encode(), digest_size=8).digest() for name in normalized.tolist())
    return np.where(is_missing_token(text), MISSING_HASH, np.frombuffer(digests, "<u8"))[codes]


def hash_cases(cases: pd.DataFrame, model: Model) -> NDArray[np.uint64]:
    """Return the id and person hashes, of shape (2, cases). They are MISSING_HASH if the study has no such column."""
    study = model.manifest.study
    columns = {"id": study.id, "person": study.person}
    missing_hashes = np.full(len(cases), MISSING_HASH, np.uint64)
    return np.array([hash_identifiers(cases[name], role) if name else missing_hashes for role, name in columns.items()])


def hash_dated_cases(cases: pd.DataFrame, hashes: NDArray[np.uint64], date_column: str) -> NDArray[np.uint64]:
    """Combine `hashes`, from `hash_cases`, with each case's date, so that they match only on that date."""
    days = cases[date_column].to_numpy("datetime64[D]")
    is_known = (hashes != MISSING_HASH) & ~np.isnat(days)
    return np.where(is_known, hashes + days.view(np.uint64), np.uint64(MISSING_HASH))


def record_split(model: Model, split: FittedSplit, cohort: Cohort) -> Model:
    """Return `model` with the identifier hashes and the last date of the cohort's cases in `split`."""
    cases = cohort.select_rows(split)
    manifest = model.manifest
    if (date_column := manifest.study.date) and cases[date_column].notna().any():
        last_dates = manifest.last_dates | {split: cases[date_column].max().date()}
        manifest = manifest.model_copy(update={"last_dates": last_dates})
    return _store_hashes(replace(model, manifest=manifest), split, hash_cases(cases, model))


def record_held_out(model: Model, cohort: Cohort) -> Model:
    """Return `model` with the dated hashes of the cases that it was not trained on, if the study has a date."""
    if not (date_column := model.manifest.study.date):
        return model
    cases = cohort.select_rows("calibration", "forecast")
    return _store_hashes(model, "held_out", hash_dated_cases(cases, hash_cases(cases, model), date_column))


def find_overlap(cases: pd.DataFrame, hashes: NDArray[np.uint64], model: Model, split: FittedSplit) -> Overlap:
    """Compare `cases`, whose `hash_cases` are `hashes`, with the model's `split`."""
    stored_hashes = model.identifier_hashes.get(split, _NO_HASHES)
    date_column = model.manifest.study.date
    last_date = model.manifest.last_dates.get(split)
    is_later = np.zeros(len(cases), bool)
    is_identified = np.any(hashes != MISSING_HASH, axis=0) & (len(stored_hashes) > 0)
    if date_column and last_date:
        is_later = (cases[date_column].dt.normalize() > pd.Timestamp(last_date)).to_numpy()
    if date_column and split == "training":
        # Within the training period an unknown id may be a renumbered training case, so only held-out ids verify a row.
        held_out_hashes = model.identifier_hashes.get("held_out", _NO_HASHES)
        is_identified = np.any(_match_hashes(hash_dated_cases(cases, hashes, date_column), held_out_hashes), axis=0)
    id_matches, subject_matches = _match_hashes(hashes, stored_hashes)
    # An id that recurs on a later date is another case, as when numbering restarts each year.
    return Overlap(id_matches & ~is_later, subject_matches, ~is_later & ~is_identified)


def _store_hashes(model: Model, sample_name: HashedSample, hashes: NDArray[np.uint64]) -> Model:
    unique_hashes = np.setdiff1d(hashes, np.uint64(MISSING_HASH))  # Sorted, so their order reveals nothing.
    return replace(model, identifier_hashes=model.identifier_hashes | {sample_name: unique_hashes})


def _match_hashes(hashes: NDArray[np.uint64], stored_hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return pd.Series(hashes.ravel()).isin(stored_hashes).to_numpy().reshape(hashes.shape)
