"""JSON Schemas for editors. To publish: python -m amaze.spec.parse.json_schemas docs/schemas"""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from amaze.spec.parse.config import ProjectFile
from amaze.spec.parse.schema import AgentFile


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        # An empty section is null in YAML, as for a node that is declared by its name alone.
        return super().model_schema(schema) | {"type": ["object", "null"]}


def schemas() -> dict[str, str]:
    """The text of each JSON Schema, keyed by file name."""
    return {
        f"{name}.schema.json": json.dumps(
            {"$schema": _Generator.schema_dialect}
            | model.model_json_schema(schema_generator=_Generator),
            indent=2,
        )
        + "\n"
        for name, model in (("agent", AgentFile), ("config", ProjectFile))
    }


if __name__ == "__main__":
    for file_name, text in schemas().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
