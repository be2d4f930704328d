"""Identifies a calibrated model on every page and forecast."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class ModelIdentity(NamedTuple):
    agency: str
    fingerprint: str
    #: The release that made it, and its cases' period; "" where an earlier format did not store them.
    version: str
    period: str
    is_recalibrated: bool = False


def compute_fingerprint(parameters: ArrayLike, thresholds: ArrayLike, capacity_threshold: float | None) -> str:
    """A short name. `parameters` are a forest's cuts, or an additive model's effects."""
    digest = hashlib.blake2b(np.ascontiguousarray(parameters, "<f8"), digest_size=4)
    digest.update(np.append(thresholds, capacity_threshold or 0).astype("<f8").tobytes())
    return f"m{digest.hexdigest()}"  # Without a letter, a spreadsheet could read it as a number.


def format_identity(identity: ModelIdentity) -> str:
    owner = f" of {identity.agency}" if identity.agency else ""
    version = f", made with risksets {identity.version}" if identity.version else ""
    source = "It was recalibrated on" if identity.is_recalibrated else "It was built on"
    period = f" {source} cases from {identity.period}." if identity.period else ""
    if identity.is_recalibrated and not period:
        period = " It was recalibrated."
    return f"Model {identity.fingerprint}{owner}{version}.{period}"
