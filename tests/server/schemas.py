"""Holds a reply to what /openapi.json says of it."""


def check(value, schema, where):
    kinds = {dict: "object", list: "array", str: "string", int: "integer", float: "number"}
    kind = (kinds | {bool: "boolean", type(None): "null"})[type(value)]
    assert kind in schema["type"] or (kind == "integer" and "number" in schema["type"]), where
    if kind == "array":
        for item in value:
            check(item, schema["items"], where)
    elif kind == "object":
        named = schema.get("properties") or dict.fromkeys(value, schema["additionalProperties"])
        assert set(value) == set(named), where
        for key, item in value.items():
            check(item, named[key], f"{where}.{key}")


def schema_of(served, path, method="get"):
    replies = served.get("/openapi.json").json()["paths"][path][method]["responses"]
    return replies["200"]["content"]["application/json"]["schema"]
