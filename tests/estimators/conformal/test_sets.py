from hypothesis import given
from hypothesis.extra.numpy import arrays

from risksets.estimators.conformal.sets import EMPTY, REVIEW, encode_sets, map_set_names, resolve_sets


@given(arrays(bool, (8, 4)))
def test_set_names_and_resolutions_match_included_classes(sets):
    names = map_set_names(list("abcd"))
    resolved = zip(
        sets, encode_sets(sets), resolve_sets(sets, "most-serious"), resolve_sets(sets, "least-serious"), strict=True
    )
    for row, code, most_serious, least_serious in resolved:
        class_indices = [k for k in range(4) if row[k]]
        assert names[code] == ("|".join("abcd"[k] for k in class_indices) or EMPTY)
        assert (most_serious, least_serious) == (min(class_indices, default=REVIEW), max(class_indices, default=REVIEW))
