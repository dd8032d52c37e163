"""JSON Schemas whose instances are of bounded size."""

from typing import Any

Schema = dict[str, Any]


def record(**properties: Schema) -> Schema:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def several(item: Schema, least: int = 0, most: int = 3) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


WORD: Schema = {"type": "string", "maxLength": 12}
COUNT: Schema = {"type": "integer", "minimum": 0, "maximum": 99}
FLAG: Schema = {"type": "boolean"}
COLOUR: Schema = {"enum": ["red", "grün", "青"]}
POINT = record(x=COUNT, y=COUNT)
SHARED: Schema = {"$defs": {"point": POINT, "colour": COLOUR}}
SCHEMAS: list[Schema] = [
    POINT,
    COLOUR,
    several(COUNT, 1),
    several(several(FLAG, 2, 2), 1, 2),
    record(name=WORD, age=COUNT),
    record(colour=COLOUR, bright=FLAG),
    record(owner=record(name=WORD, home=record(town=WORD))),
    record(tags=several(COLOUR)),
    record(items=several(record(name=WORD, count=COUNT), 1, 2)),
    record(start={"$ref": "#/$defs/point"}, end={"$ref": "#/$defs/point"}) | SHARED,
    several({"$ref": "#/$defs/colour"}, 2) | SHARED,
    record(value={"anyOf": [COUNT, WORD, {"type": "null"}]}),
    record(code={"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"}),
    record(day={"type": "string", "format": "date"}),
    record(step={"type": "integer", "minimum": -50, "maximum": 50, "multipleOf": 5}),
    record(kind={"const": "loom"}, width={"enum": [1, 2.5, None]}),
    record(name=WORD, note=WORD) | {"required": ["name"]},
    {"anyOf": [record(cat=WORD), record(dog=COUNT)]},
    {"type": "array", "prefixItems": [WORD, COUNT, FLAG], "items": False, "minItems": 3},
    {"allOf": [COUNT, {"minimum": 90}]},
]
