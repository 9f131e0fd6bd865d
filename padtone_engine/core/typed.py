"""The base of every value that users write, and the marks on its fields."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import (
    ModelWrapValidatorHandler,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.frozen import Frozen


@dataclass(frozen=True)
class Setting:
    """Marks a field as an option. The command line and the window's tooltips are made from it."""

    help: str
    metavar: str | None = None  # None: the choices of its Literal
    # What suits one model spoils another's images, so the window clears it when the model changes.
    per_model: bool = False
    # Give every new option this. Stored text is compared and hashed, so it must not gain a null or [].
    omit_if_none: bool = False


class Typed(Frozen):
    """A value that users write. Its mistakes are PadtoneErrors."""

    # The fields that are written first. The others follow as declared, those of the last base class first.
    key_order: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _explain(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        for name in fields if isinstance(fields, dict) else ():
            if name not in cls.model_fields:
                (nearest,) = get_close_matches(str(name).lower(), cls.model_fields, n=1, cutoff=0)
                raise PadtoneError(f"There is no key {name!r:.80}. The nearest is {nearest!r}.")
        try:
            return validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0] if first["loc"] else cls.__name__.lower()
            given = "" if first["type"] == "missing" else f" {first['input']!r:.80}"
            raise PadtoneError(f"Invalid {name}{given}: {first['msg']}.") from None

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = dump(self)
        for name in _omitted_if_none(type(self)):
            if name in fields and fields[name] in (None, (), []):
                del fields[name]
        return {name: fields[name] for name in self.key_order if name in fields} | fields


def settings_of(kind: type[Typed]) -> dict[str, Setting]:
    """The marks on its fields, by their names."""
    return {
        name: mark for name, field in kind.model_fields.items() for mark in field.metadata if isinstance(mark, Setting)
    }


def fields_of(kind: type[Typed], value: Typed) -> dict[str, Any]:
    """What `value` has for the fields of `kind`, which it shares."""
    return {name: getattr(value, name) for name in kind.model_fields}


@cache
def _omitted_if_none(kind: type[Typed]) -> list[str]:
    return [name for name, setting in settings_of(kind).items() if setting.omit_if_none]
