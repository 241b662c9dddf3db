"""Checked settings: contracts, method options and metric protocols."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from masklight.core.errors import InvalidInput, MasklightError

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
Count = Annotated[int, Field(ge=1)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], error: type[MasklightError] = InvalidInput) -> Self:
        """Check `values`, in which None means the default."""
        try:
            return cls.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as failure:
            raise error("; ".join(cls._describe(problem) for problem in failure.errors()[:5])) from None

    @classmethod
    def _describe(cls, problem: Mapping[str, Any]) -> str:
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        if problem["type"] == "extra_forbidden":
            known = f"; the known ones are {', '.join(cls.model_fields)}" if len(problem["loc"]) == 1 else ""
            return f"{key!r:.60}: unknown key{known}"
        if problem["type"] == "missing":
            return f"{key}: missing"
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}, not {problem['input']!r:.60}"
