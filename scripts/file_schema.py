"""Write the JSON Schema of a repository's file."""

import json

from gitea_agent.repository_file import SCHEMA, schema

SCHEMA.write_text(json.dumps(schema(), indent=2) + "\n")
