"""The JSON Schema of study.yml, with which editors complete and check it."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from schemas.fields import QUESTION, as_list, auto_as_none, keyword, plain_date
from schemas.settings import Study
from schemas.source import as_sources, path_text

Schema = dict[str, Any]
# An editor takes the code 11 for a number and No for a truth value. A run keeps both as typed.
_TEXT = {"type": ["string", "number", "boolean"], "not": {"const": QUESTION}}


def _one_or_list(one: Schema, many: Schema) -> Schema:
    return {"anyOf": [one, many | {"items": one}]}


def _any_case(words: list[str]) -> Schema:
    spelt = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return {"anyOf": [{"enum": words}, {"type": "string", "pattern": f"^({'|'.join(spelt)})$"}]}


class _AsWritten(GenerateJsonSchema):
    """The model describes settings once they are tidied. This adds the short forms that people write."""

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | _TEXT

    def dict_schema(self, schema: Any) -> Schema:
        return {name: part for name, part in super().dict_schema(schema).items() if name != "propertyNames"}

    def default_schema(self, schema: Any) -> Schema:
        """A setting left blank takes its default."""
        return {"anyOf": [self.generate_inner(schema["schema"]), {"type": "null"}]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: Any) -> Schema:
        tidy, tidied = schema["function"]["function"], super().function_before_schema(schema)
        if tidy is as_list:
            return _one_or_list(tidied["items"], tidied)
        if tidy is as_sources:
            return _one_or_list({"anyOf": [_TEXT, tidied["items"]]}, tidied)
        if tidy is keyword:
            return _any_case(tidied["enum"])
        if tidy is auto_as_none:
            is_weights = any(form.get("type") == "object" for form in tidied["anyOf"])
            return {"anyOf": [tidied, _any_case(["auto", "equal"] if is_weights else ["auto"])]}
        if tidy is plain_date:
            return {"type": ["string", "integer"], "pattern": r"\d{4}"}
        # A whole section's own tidying is a class method, and changes no form.
        if tidy is path_text or hasattr(tidy, "__self__"):
            return tidied
        # For a setting with forms of its own, the run is the judge.
        return {"anyOf": [tidied, {"not": {"const": QUESTION}}]}


def study_schema(help_text: dict[str, str]) -> Schema:
    """`help_text` is what an editor shows for each setting."""
    schema = Study.model_json_schema(schema_generator=_AsWritten)
    for section in [schema, *schema["$defs"].values()]:
        for name, setting in section.get("properties", {}).items():
            setting.update({"description": help_text[name]} if name in help_text else {})
    return {"$schema": _AsWritten.schema_dialect} | schema
