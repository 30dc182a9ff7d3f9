"""Prints the records of each Avro file below a folder, as JSON Lines, with no code of Evert's."""
import json
import pathlib
import sys

import fastavro


def plain(value):
    if isinstance(value, bytes):
        return value.decode("latin1")
    return round(value.timestamp() * 1000) if hasattr(value, "timestamp") else str(value)


root = pathlib.Path(sys.argv[1])
for path in sorted(root.rglob("*.avro")):
    with path.open("rb") as file:
        for record in fastavro.reader(file):
            print(json.dumps({"folder": str(path.parent.relative_to(root)), **record}, default=plain))
