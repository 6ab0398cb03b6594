"""What all config sections share."""

from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, GetCoreSchemaHandler, SecretStr
from pydantic_core import CoreSchema, core_schema

from loadonce.redaction import remember_secret

KeyPath = tuple[str | int, ...]
"""The place of a value in a config."""


class Section(BaseModel):
    # Building validators lazily keeps start-up short.
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True, coerce_numbers_to_str=True
    )


class ByType:
    """Annotates a union of sections that `type` tells apart. Only those that a config uses are built."""

    def __init__(self, default: str | None = None) -> None:
        self._default = default

    def __get_pydantic_core_schema__(self, union: Any, _: GetCoreSchemaHandler) -> CoreSchema:
        def type_of(section: Any) -> str | None:
            name = section.get("type") if isinstance(section, dict) else getattr(section, "type", None)
            return self._default if name is None else str(name)

        choices: dict[str, CoreSchema] = {
            name: core_schema.no_info_plain_validator_function(model.model_validate)
            for model in get_args(union)
            for name in type_names(model)
        }
        as_it_is = core_schema.simple_ser_schema("any")
        return core_schema.tagged_union_schema(choices, type_of, serialization=as_it_is)


def type_names(model: type[BaseModel]) -> list[str]:
    """The values that a section's `type` may have."""
    field = model.model_fields.get("type")
    choices = get_args(field.annotation) if field else ()
    return [name for choice in choices for name in get_args(choice) or (choice,) if isinstance(name, str)]


def _remember(secret: SecretStr) -> SecretStr:
    remember_secret(secret.get_secret_value())
    return secret


Secret = Annotated[SecretStr, AfterValidator(_remember)]


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
