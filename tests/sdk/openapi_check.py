"""Validates answers and events against OpenAI's OpenAPI specification, and prints the problems as JSON.

Usage: python openapi_check.py SPECIFICATION.json ANSWERS.json
"""

import json
import sys
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match


def modernised(schema: Any) -> Any:
    """The specification still uses `nullable`, and has `oneOf` lists whose members overlap."""
    if isinstance(schema, list):
        return [modernised(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {"anyOf" if key == "oneOf" else key: modernised(value) for key, value in schema.items()}
    nullable = schema.get("nullable") is True
    return {"anyOf": [inner, {"type": "null"}]} if nullable else inner


def shape(value: Any, key: str = "") -> Any:
    """The value without its free text and numbers. Of values with one shape, only one need be validated."""
    if isinstance(value, dict):
        return {name: shape(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [shape(item, key) for item in value]
    keywords = "type", "object", "role", "status", "reason", "finish_reason"
    return value if key in keywords else type(value).__name__


def main() -> None:
    specification, answers = (json.loads(Path(name).read_bytes()) for name in sys.argv[1:])
    components = modernised(specification["components"])
    schemas = components["schemas"]
    names = {
        "chat.completion": "CreateChatCompletionResponse",
        "chat.completion.chunk": "CreateChatCompletionStreamResponse",
        "response": "Response",
    }
    for event in schemas["ResponseStreamEvent"]["anyOf"]:
        name = event["$ref"].rsplit("/", 1)[1]
        names[schemas[name]["properties"]["type"]["enum"][0]] = name

    distinct = {json.dumps(shape(answer)): answer for answer in answers}
    problems = []
    for answer in distinct.values():
        name = names[answer.get("object") or answer["type"]]
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        if error := best_match(Draft202012Validator(schema).iter_errors(answer)):
            problems.append(f"{name} at {error.json_path}: {error.message:.200}")
    counts = {"answers": len(answers), "validated": len(distinct)}
    print(json.dumps({**counts, "problems": problems}))


if __name__ == "__main__":
    main()
