"""A fitted, calibrated model, and its file format, which docs/model-format.md specifies."""

import json
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from risksets.agency import saved_forest
from risksets.agency.manifest import FittedSplit, Manifest
from risksets.agency.migrations import migrate_manifest
from risksets.agency.output import write_atomically
from risksets.data.study import DecisionRule
from risksets.errors import InputError
from risksets.estimators.additive.terms import compute_probabilities
from risksets.estimators.conformal.calibration import apply_thresholds
from risksets.estimators.conformal.sets import (
    assign_classes,
    enumerate_sets,
    find_constant_assignment,
    map_set_names,
    resolve_sets,
)
from risksets.estimators.forest.trees import Trees
from risksets.reporting.model_identity import ModelIdentity, compute_fingerprint

FORMAT_NAME = "risksets-model"
FORMAT_VERSION = 4
MANIFEST_ENTRY = "model.json"
#: Each forest array's dtype and number of dimensions.
FOREST_ARRAY_TYPES = {
    "roots": ("<i4", 1),
    "predictor": ("<i2", 1),
    "cut": ("<f8", 1),
    "children": ("<i4", 2),
    "level_sets": ("|u1", 2),
    "blank_left": ("|b1", 1),
}
type HashedSample = FittedSplit | Literal["held_out"]
#: For each sample, the archive entry with the hashes of its case and subject ids.
HASH_ENTRIES: dict[HashedSample, str] = {
    "training": "training_ids",
    "calibration": "calibration_ids",
    "held_out": "held_out_ids",
}
_ENTRY_TYPES = FOREST_ARRAY_TYPES | dict.fromkeys(HASH_ENTRIES.values(), ("<u8", 1))


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    #: None for an additive model, whose parameters are in the manifest.
    forest: Trees | None
    #: By sample, as `identity` computes them. A split that was fitted before version 3 has none.
    identifier_hashes: dict[HashedSample, NDArray[np.uint64]] = field(default_factory=dict)

    def compute_scores(self, cases: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return scores of shape (cases, classes) for encoded `cases` of shape (cases, predictors)."""
        if additive := self.manifest.additive:
            return compute_probabilities(np.array(additive.intercept), additive.terms, cases)
        assert self.forest
        return saved_forest.compute_vote_proportions(self.forest, cases, len(self.manifest.thresholds))

    @property
    def thresholds(self) -> NDArray[np.float64]:
        return np.array([-np.inf if threshold is None else threshold for threshold in self.manifest.thresholds])

    @cached_property
    def identity(self) -> ModelIdentity:
        manifest = self.manifest
        fingerprint = manifest.fingerprint or self.compute_fingerprint()
        return ModelIdentity(
            manifest.study.agency, fingerprint, manifest.release, manifest.period, manifest.is_recalibrated
        )

    def compute_fingerprint(self) -> str:
        additive = self.manifest.additive
        parameters = self.forest.cut if self.forest else np.vstack(additive.effects if additive else [])
        return compute_fingerprint(parameters, self.thresholds, self.manifest.capacity_threshold)

    def predict_sets(self, scores: NDArray[np.float64]) -> NDArray[np.bool_]:
        return apply_thresholds(scores, self.thresholds)

    def assign_classes(self, scores: NDArray[np.float64], rule: DecisionRule) -> NDArray[np.intp]:
        """Return each case's class index, or `REVIEW`."""
        return assign_classes(scores, self.thresholds, rule, self.manifest.capacity_threshold)

    def get_rule(self, override: DecisionRule | None = None) -> DecisionRule:
        """Return the stored decision rule, or `override`. Raise InputError if the model cannot apply `override`."""
        stored_rule = self.manifest.study.decision_rule
        if override is None or override == stored_rule:
            return stored_rule
        if override not in (rules := get_args(DecisionRule.__value__)):
            raise InputError(f"resolve must be one of {', '.join(rules)}; got {override!r}.")
        if override == "capacity" and self.manifest.capacity_threshold is None:
            raise InputError(
                "resolve is 'capacity', but this model has no capacity. Add one to the study file, such as "
                "capacity = 0.15, and fit again."
            )
        if message := self.describe_degeneracy(override):
            raise InputError(f"{message} Or omit --resolve, to use the model's stored rule, {stored_rule}.")
        return override

    def describe_degeneracy(self, rule: DecisionRule) -> str:
        """Return a warning if a set-based `rule` assigns one class to every calibration case, and otherwise ""."""
        if rule == "capacity":
            return ""
        classes = self.manifest.study.classes
        set_counts = self.manifest.calibration_sets
        issued_codes = [code for code, name in map_set_names(classes).items() if set_counts.get(name)]
        class_index = find_constant_assignment(resolve_sets(enumerate_sets(len(classes))[issued_codes], rule))
        if class_index is None:
            return ""
        return f"With this model the {rule} rule assigns {classes[class_index]!r} to everyone. Run fit to learn why."


def save_model(model: Model, path: Path) -> None:
    manifest = model.manifest.model_dump(mode="json", exclude={"study": {"data"}})
    # A ZipInfo made from a name alone has a fixed timestamp, so the file's bytes are reproducible.
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        text = json.dumps({"format": FORMAT_NAME, "version": FORMAT_VERSION, **manifest}, indent=1)
        archive.writestr(zipfile.ZipInfo(MANIFEST_ENTRY), text)
        arrays = {HASH_ENTRIES[sample]: hashes for sample, hashes in sorted(model.identifier_hashes.items())}
        arrays |= {name: getattr(model.forest, name) for name in FOREST_ARRAY_TYPES if model.forest}
        for name, array in arrays.items():
            dtype, _ = _ENTRY_TYPES[name]
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array, dtype), allow_pickle=False)


def is_model_file(path: Path) -> bool:
    """Whether the file starts with a ZIP header for the manifest entry, as even a truncated model does."""
    with path.open("rb") as file:
        head = file.read(30 + len(MANIFEST_ENTRY))
    return head.startswith(b"PK") and head.endswith(MANIFEST_ENTRY.encode())


def load_model(path: Path) -> Model:
    format_error = InputError(f"{path.name} is not a risksets model. `risksets fit STUDY --model FILE` makes one.")
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            content = json.loads(archive.read(MANIFEST_ENTRY)) if MANIFEST_ENTRY in archive.namelist() else None
            if not isinstance(content, dict) or content.pop("format", None) != FORMAT_NAME:
                raise format_error
            if (version := content.pop("version")) > FORMAT_VERSION:
                raise InputError(
                    f"{path.name} has model format version {version}, which is newer than this release reads "
                    f"(version {FORMAT_VERSION}). Upgrade risksets."
                )
            manifest = Manifest.model_validate(migrate_manifest(content, version))
            forest = None if manifest.additive else _read_forest(archive, manifest, version)
            entries = {sample: name for sample, name in HASH_ENTRIES.items() if f"{name}.npy" in archive.namelist()}
            hashes = {sample: _read_array(archive, name) for sample, name in entries.items()}
    except InputError:
        raise
    except Exception as error:  # zipfile, json and numpy raise many exception types on a corrupt file.
        if not is_model_file(path) and not zipfile.is_zipfile(path):
            raise format_error from None
        cause = f"{MANIFEST_ENTRY} is not valid" if isinstance(error, ValidationError) else error
        raise InputError(f"{path.name} is truncated or damaged ({cause}). Copy it again, or refit.") from None
    return Model(manifest, forest, hashes)


def _read_forest(archive: zipfile.ZipFile, manifest: Manifest, version: int) -> Trees:
    arrays = {name: _read_array(archive, name) for name in FOREST_ARRAY_TYPES if version > 1 or name != "blank_left"}
    arrays.setdefault("blank_left", np.zeros(len(arrays["cut"]), bool))  # Version 1 scored no missing values.
    forest = Trees(**arrays, categorical=manifest.categorical_mask)
    level_counts = [len(levels or ()) for levels in manifest.levels.values()]
    saved_forest.validate_trees(forest, len(manifest.thresholds), level_counts)
    return forest


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray:
    with archive.open(f"{name}.npy") as entry:
        array = np.lib.format.read_array(entry, allow_pickle=False)
        # Reading to the end also makes zipfile verify the checksum.
        if entry.read(1) or (array.dtype.str, array.ndim) != _ENTRY_TYPES[name]:
            raise ValueError(f"{name}.npy has the wrong dtype or size")
    return np.ascontiguousarray(array)
