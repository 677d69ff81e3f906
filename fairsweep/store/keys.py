"""Keys: the names of stored results, derived from everything that can change them."""

import hashlib
import json
from typing import Any

# `<stage>/<digest>`.
Key = str


def digest_of(content: Any) -> str:
    """Return the digest of JSON values, whatever the order of their keys."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def stage_of(key: Key) -> str:
    return key.partition("/")[0]


def output_key(model_outputs: str, view: str) -> Key:
    """Return the key of one model's output on one view of a split.

    Joining the two parts lets a record name a model's many outputs by one key.
    """
    return f"{model_outputs}-{view[:24]}"
