"""The kinds of value that a recipe key takes, and the spellings that each accepts."""

from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def as_tuple(value: Any) -> Any:
    """Take `a` for `[a]` wherever a list is expected."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def as_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else as_tuple(value)
    return tuple(str(name).strip() if type(name) in (str, int) else name for name in names)  # a domain may be a digit


def as_methods(value: Any) -> Any:
    """Takes `DAuto`, `no_adapt` and `self-training+dauto` too."""
    return tuple(
        "+".join(sorted(part.strip() for part in name.lower().replace("_", "-").split("+")))
        if isinstance(name, str)
        else name
        for name in as_names(value)
    )


def as_numbers(value: Any) -> Any:
    return (
        tuple(int(n) if n.strip().isdecimal() else float(n) for n in value.split(","))
        if isinstance(value, str)
        else as_tuple(value)
    )


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def as_precision(value: Any) -> Any:
    return "32" if value in (32, "32-true") else _lower(value)


AnyCase = BeforeValidator(_lower)
Accents = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(as_names)]
Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Layer = Annotated[int, Field(ge=0)] | None
Share = Annotated[float, Field(gt=0, le=1)]
Size = Annotated[int, Field(ge=1, le=8192)]
Numbers = Annotated[tuple[T, ...], BeforeValidator(as_numbers)]
SomeNumbers = Annotated[Numbers[T], Field(min_length=1)]
PoolingMethod = Literal["separate", "pooled", "augmented", "hierarchical"]
NetworkMethod = Literal["no-adapt", "ladder", "dann", "dauto", "self-training", "dauto+self-training"]
Method = Literal[NetworkMethod, "msda", "msda+self-training", PoolingMethod]
Methods = Annotated[tuple[Method, ...], BeforeValidator(as_methods), Field(min_length=1)]
Precision = Annotated[Literal["auto", "32", "bf16-mixed", "16-mixed"], BeforeValidator(as_precision)]
POOLING_METHODS: tuple[str, ...] = get_args(PoolingMethod)


class Section(BaseModel):
    # Strict, so that `true` is not 1 and "3" is not 3.
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
