"""The outcome of a check, and the limit on unscored cases that several checks share."""

from enum import StrEnum

MAX_UNSCORED_PROPORTION = 0.05


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    #: The data cannot settle the check.
    UNKNOWN = "unknown"


def has_too_many_unscored(scored_count: int, unscored_count: int) -> bool:
    return unscored_count > MAX_UNSCORED_PROPORTION * (scored_count + unscored_count)
