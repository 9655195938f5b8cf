"""Other people's readers of the two spellings."""

import functools
import json

import jsonschema
from google.protobuf import text_format

import chef
from tests.support import ROOT


def parse_with_protobuf(text):
    return text_format.Parse(text, chef.ModelRecipe())


@functools.cache
def _validator():
    schema = json.loads((ROOT / "schemas/recipe.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def validate_with_json_schema(recipe):
    """Editors see `!!binary` as its base64 text."""
    _validator().validate(json.loads(json.dumps(recipe, default=lambda data: data.hex())))
