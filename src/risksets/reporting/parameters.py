"""The notebooks' parameters: their types and ranges. Defaults are in each notebook's first code cell."""

import ast
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from risksets.data.limits import MAX_TREES
from risksets.errors import InputError

type _Proportion = Annotated[float, Field(gt=0, lt=1)]

PARAMETER_TYPES: dict[str, Any] = {
    "cohort": str,
    "out": str,
    "tables": str,
    "seed": Annotated[int, Field(ge=0, lt=2**31)],
    "alpha": _Proportion | None,
    "capacity": _Proportion | None,
    "n_trees": Annotated[int, Field(ge=10, le=MAX_TREES)],
    "simulated_rows": Annotated[int, Field(ge=1_000, le=5_000_000)],
    "repeats": Annotated[int, Field(ge=2, le=100_000)],
    "resamples": Annotated[int, Field(ge=20, le=100_000)],
    "refits": Annotated[int, Field(ge=2, le=1_000)],
    "splits": Annotated[int, Field(ge=2, le=1_000)],
    "penalty": Annotated[float, Field(gt=0, allow_inf_nan=False)],
}


def find_assigned_names(code: str) -> set[str]:
    """The names that a parameters cell sets."""
    nodes = ast.walk(ast.parse(code))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def validate_parameters(
    arguments: Mapping[str, Any], allowed_names: Collection[str], *, from_text: bool = False
) -> dict[str, Any]:
    """The validated `arguments`. Raises InputError for an unknown name, a wrong type or a value out of range."""
    values = {}
    for name, value in arguments.items():
        if name not in allowed_names:
            hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, allowed_names, n=1))
            raise InputError(
                f"No selected notebook has a parameter {name!r}.{hint} There are {', '.join(sorted(allowed_names))}."
            )
        try:
            adapter = TypeAdapter(PARAMETER_TYPES[name], config=ConfigDict(strict=not from_text))
            values[name] = adapter.validate_python(value)
        except ValidationError as error:
            raise InputError(f"Parameter {name} cannot be {value!r}. {error.errors()[0]['msg']}.") from None
    return values


def read_parameters(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters among a notebook's `globals()`. An invalid one raises, where papermill only warns."""
    history = namespace.get("In", [])[1:]  # IPython keeps the source of each cell that has run.
    injected = [cell for cell in history if cell.startswith("# Parameters\n")]
    if not injected:
        return validate_parameters(
            {name: namespace[name] for name in PARAMETER_TYPES if name in namespace}, PARAMETER_TYPES
        )
    allowed_names = find_assigned_names("\n".join(history[: history.index(injected[0])])) & set(PARAMETER_TYPES)
    if not allowed_names:
        raise InputError(
            "This notebook has no cell tagged `parameters`, so its defaults would overrule the values given to "
            "papermill. Tag the cell that sets the defaults."
        )
    return validate_parameters(
        {name: namespace[name] for name in sorted(allowed_names | find_assigned_names(injected[-1]))}, allowed_names
    )
