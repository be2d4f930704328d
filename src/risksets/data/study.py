"""The study schema, which assigns a role to each column. Built-in cohorts and analysts' files both use it."""

import datetime
import tomllib
from collections.abc import Collection
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    Tag,
    ValidationError,
    model_validator,
)

from risksets.data.limits import MAX_CLASSES, MAX_PREDICTORS
from risksets.data.messages import format_list, format_quoted, format_toml
from risksets.data.normalization import normalize_column_name, normalize_label
from risksets.errors import InputError

#: The label that a forecast assigns to an empty set.
REVIEW_LABEL = "Review"

type DecimalMark = Literal[".", ","]
type DecisionRule = Literal["most-serious", "least-serious", "capacity"]
type DateOrder = Literal["dmy", "mdy", "ymd"]
#: Accepts unquoted TOML values, such as `classes = [1, 0]` or `[true, false]`.
type Label = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
type _Rate = Annotated[float, Field(ge=1e-6, lt=1)]


class Bounds(BaseModel):
    """A condition on a number. Both bounds are inclusive."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    #: Whether an empty cell matches too.
    missing: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError('a condition with bounds needs min or max; to match only empty cells, write [""]')
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"a condition's min must not exceed its max; got {self.min:g} and {self.max:g}")
        return self


type Condition = Annotated[
    Annotated[list[Label], Tag("[values]")] | Annotated[Bounds, Tag("[bounds]")],
    Discriminator(lambda value: "[bounds]" if isinstance(value, dict | Bounds) else "[values]"),
]
#: For each label of a derived column, the condition that each of its source columns must meet.
type DerivationRules = dict[str, dict[str, Condition]]


class Interval(BaseModel):
    """A computed column: the elapsed time between two date columns."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    years_between: tuple[str, str] | None = None
    days_between: tuple[str, str] | None = None

    @property
    def date_columns(self) -> tuple[str, ...]:
        return (*(self.years_between or ()), *(self.days_between or ()))

    @model_validator(mode="after")
    def _check_one_operation(self) -> Self:
        if len(self.date_columns) != 2:
            raise ValueError(
                "each entry of compute needs exactly one of years_between and days_between, but one has "
                + ("both" if self.date_columns else "neither")
            )
        return self


class Study(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    data: Path | None = None
    description: str = ""
    id: str | None = None
    person: str | None = None
    date: str | None = None
    follow_up_days: int | None = Field(default=None, gt=0, le=36_500, strict=True)
    data_end: datetime.date | None = None
    outcome: str
    classes: list[Label] = Field(min_length=2, max_length=MAX_CLASSES)
    predictors: list[str] = Field(min_length=1, max_length=MAX_PREDICTORS)
    audit: list[str] = []
    #: Predictors that are also reported as groupings.
    audit_predictors: list[str] = []
    alpha: Annotated[_Rate | dict[str, _Rate], Field(union_mode="left_to_right")] = 0.25
    #: For each class, the probability with which the one calibration reaches its target.
    confidence: _Rate | None = None
    model: Literal["forest", "additive"] = "forest"
    #: Columns in which coverage is guaranteed for each group.
    cover: list[str] = []
    #: The proportion of cases that the agency can supervise as the most serious class.
    capacity: _Rate | None = None
    #: The rule that resolves a prediction set to one class. `decision_rule` supplies the default.
    resolve: DecisionRule | None = None
    #: The score of the tool in use: a number, higher for riskier, or a column with an `order`.
    baseline: str | None = None
    #: A past row is left out if any of these columns meets its condition.
    exclude: dict[str, Condition] = {}
    #: The issuer of the notices, and its contact details.
    agency: str = ""
    contact: str = ""
    compute: dict[str, Interval] = {}
    derive: dict[str, DerivationRules] = {}
    #: The levels of each ordinal column, in ascending order.
    order: dict[str, list[Label]] = {}
    #: Display text for columns and classes, in pages, figures and notices.
    labels: dict[str, str] = {}
    meanings: dict[str, str] = {}
    caps: dict[str, FiniteFloat] = {}
    #: Categorical predictors with numeric codes, such as district codes.
    categories: list[str] = []
    #: The minimum and maximum valid value of each numeric predictor.
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] = {}
    #: The missing-value codes of each column, such as 999.
    missing: dict[str, list[Label]] = {}
    #: Columns that a check flagged, and that the analyst has confirmed as valid.
    confirmed: list[str] = []
    #: Required only if values such as 1,234 or 01/02/2024 are ambiguous in the file.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    @property
    def columns(self) -> list[str]:
        """The unique names of all columns that have a role."""
        names = [self.id, self.person, self.date, self.outcome, *self.predictors, *self.audit, self.baseline]
        return list(dict.fromkeys(name for name in names if name is not None))

    @property
    def groupings(self) -> list[str]:
        """The columns to report fairness on: `audit`, a sex or gender predictor, `audit_predictors` and `cover`."""
        sex_columns = [name for name in self.predictors if name.lower() in ("sex", "gender")]
        return list(dict.fromkeys([*self.audit, *sex_columns, *self.audit_predictors, *self.cover]))

    @property
    def alphas(self) -> list[float]:
        """The miscoverage rate of each class."""
        return [self.alpha[label] if isinstance(self.alpha, dict) else self.alpha for label in self.classes]

    @property
    def decision_rule(self) -> DecisionRule:
        """The decision rule that all commands and pages use: `resolve`, or its default."""
        return self.resolve or ("capacity" if self.capacity else "most-serious")

    def to_paper_method(self) -> Self:
        """Return a copy that uses the paper's method: its forest, and one threshold for each class."""
        audit_predictors = [name for name in self.groupings if name not in self.audit]
        return self.model_copy(
            update={"model": "forest", "cover": [], "confidence": None, "audit_predictors": audit_predictors}
        )

    def get_title(self, column: str) -> str:
        return self.labels.get(column, column)

    def get_inputs(self, column: str) -> list[str]:
        """Return the columns in a derived column's conditions, or `[column]` if it is not derived."""
        if column not in self.derive:
            return [column]
        return list(dict.fromkeys(source for conditions in self.derive[column].values() for source in conditions))

    def get_source_columns(self, column: str) -> list[str]:
        """Return the file columns that `column` depends on, or `[column]` if it is neither derived nor computed."""
        inputs = (
            self.compute[name].date_columns if name in self.compute else [name] for name in self.get_inputs(column)
        )
        return list(dict.fromkeys(chain.from_iterable(inputs)))

    @model_validator(mode="after")
    def _check_column_roles(self) -> Self:
        subject_column = None if self.person == self.id else self.person
        roles = [
            ("the id", self.id),
            ("the person", subject_column),
            ("the date", self.date),
            ("the outcome", self.outcome),
            ("the baseline", self.baseline),
        ]
        roles += [("an audit column", name) for name in self.audit]
        roles += [("a predictor", name) for name in self.predictors]
        role_by_column: dict[str, str] = {}
        for role, name in roles:
            if name is None:
                continue
            if not normalize_column_name(name):
                raise ValueError(f"the name of {role} is empty")
            if existing_role := role_by_column.get(normalize_column_name(name)):
                conflict = (
                    f"is listed twice as {role}"
                    if existing_role == role
                    else f"is {existing_role}, so it cannot be {role}"
                )
                raise ValueError(f"column {name!r} {conflict}")
            role_by_column[normalize_column_name(name)] = role
        return self

    @model_validator(mode="after")
    def _check_class_labels(self) -> Self:
        if len({normalize_label(label) for label in self.classes}) < len(self.classes):
            raise ValueError(
                f"classes lists a label twice (letter case and spaces are ignored): {format_quoted(self.classes)}"
            )
        for label in self.classes:
            if normalize_label(label) in ("", normalize_label(REVIEW_LABEL), "can't tell") or "|" in label:
                raise ValueError(
                    f"{label!r} cannot be a class. In forecasts, a blank means no forecast, | joins the classes of a "
                    f'set, and "Can\'t tell" and "{REVIEW_LABEL}" mark an empty set'
                )
        return self

    @model_validator(mode="after")
    def _check_setting_references(self) -> Self:
        if (self.follow_up_days or self.data_end) and not (self.follow_up_days and self.data_end and self.date):
            provided = [name for name in ("date", "follow_up_days", "data_end") if getattr(self, name)]
            raise ValueError(
                "the follow-up cut-off needs all three of date, follow_up_days and data_end, but the study sets only "
                + format_list(provided)
            )
        if self.resolve == "capacity" and not self.capacity:
            raise ValueError('resolve = "capacity" needs a capacity, such as capacity = 0.15')
        used_names = [*self.columns, *self.exclude]
        sources = [source for name in used_names for source in self.get_source_columns(name)]
        inputs = [source for name in used_names for source in self.get_inputs(name)]
        reference_constraints: dict[str, tuple[list[str], Collection[str | None]]] = {
            "a predictor": (["caps", "ranges", "categories", "audit_predictors"], self.predictors),
            "a predictor or an audit column": (["cover"], self.predictors + self.audit),
            "a predictor, an audit column or the baseline": (["order"], [*self.predictors, *self.audit, self.baseline]),
            "a column that the study uses": (["confirmed", "labels", "derive"], self.columns),
            "a column that the study or a derive table uses": (["compute"], inputs),
            "a column of the file that the study uses": (["missing"], sources),
            "one of the classes": (["meanings"], self.classes),
        }
        for description, (settings, allowed_names) in reference_constraints.items():
            for setting in settings:
                if unknown_names := [name for name in getattr(self, setting) if name not in allowed_names]:
                    raise ValueError(f"{setting} names {format_quoted(unknown_names)}, which is not {description}")
        if isinstance(self.alpha, dict) and set(self.alpha) != set(self.classes):
            raise ValueError(
                f"alpha must be one number, or have one for each of {format_quoted(self.classes)}, but is "
                f"{format_toml(self.alpha)}"
            )
        for name, levels in self.order.items():
            if len({normalize_label(level) for level in levels}) < len(levels):
                raise ValueError(f"order lists a value of {name!r} twice: {format_quoted(levels)}")
        if reversed_ranges := {name: (low, high) for name, (low, high) in self.ranges.items() if low > high}:
            raise ValueError(f"ranges must give the lowest value first, but has {format_toml(reversed_ranges)}")
        return self

    @model_validator(mode="after")
    def _check_derivations(self) -> Self:
        for name, rules in self.derive.items():
            if not self.get_source_columns(name):
                raise ValueError(f"[derive.{name}] names no column")
            if not all(list(rules.values())[:-1]):
                raise ValueError(f"in [derive.{name}], the label = {{}} for the rest must come last")
        if derived_names := [name for name in self.exclude if name in self.derive]:
            raise ValueError(f"exclude must name columns of the file or of compute; got {format_quoted(derived_names)}")
        # A baseline that is derived, such as a points tool, may share its inputs with the predictors.
        recorded_baseline = [self.baseline] if self.baseline and self.baseline not in self.derive else []
        protected_by_source = {
            normalize_column_name(source): name
            for name in [self.outcome, *self.audit, *recorded_baseline]
            for source in self.get_source_columns(name)
        }
        for name in self.predictors:
            for source in self.get_source_columns(name):
                # The case's date column may be an endpoint of any interval.
                if source != self.date and (protected := protected_by_source.get(normalize_column_name(source))):
                    raise ValueError(f"{protected!r} comes from column {source!r}, so predictor {name!r} cannot use it")
        return self


def read_study(path: Path) -> Study:
    """Read and validate a TOML study file. `data` is resolved against the file's directory."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not a study file in UTF-8. `risksets init DATA` prints one.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path.name} is not valid TOML: {error}. Write each setting as name = "value", with straight quotes, '
            "and / in paths. `risksets init DATA` prints a study file."
        ) from None
    try:
        study = Study.model_validate(settings)
    except ValidationError as error:
        # A number-or-table setting fails both union branches. Only the branch of its actual type is informative.
        details = error.errors()
        details = [detail for detail in details if detail["type"] not in ("dict_type", "float_type")] or details
        raise InputError(f"In {path.name}: {'; '.join(map(_format_validation_error, details))}.") from None
    if study.data is None:
        raise InputError(f"In {path.name}: the setting data is missing.")
    return study.model_copy(update={"data": path.parent / study.data})


def _format_validation_error(detail: Any) -> str:
    parts = [part for part in detail["loc"] if isinstance(part, str)]
    setting = ".".join(part for part in parts if not part.startswith(("constrained-", "dict[", "[")))
    match detail["type"]:
        case "value_error":
            return str(detail["ctx"]["error"])
        case "missing" if len(detail["loc"]) == 1:
            return f"the setting {setting} is missing"
        case "extra_forbidden":
            known_names = Bounds.model_fields if "[bounds]" in parts else Study.model_fields
            close_matches = get_close_matches(parts[-1].lower(), known_names, n=1)
            return f"there is no setting {setting!r}" + (
                f" (did you mean {close_matches[0]}?)" if close_matches else ""
            )
        case "too_long":
            return f"{setting} has {len(detail['input']):,} entries, and the limit is {detail['ctx']['max_length']}"
        case "too_short":
            return f"{setting} must list at least {detail['ctx']['min_length']}, but lists {len(detail['input'])}"
    return f"{setting} = {detail['input']!r} is not valid. {detail['msg']}"
