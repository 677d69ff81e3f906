"""Keys: the names of stored results, derived from everything that can change them."""

import hashlib
import json
from typing import Any

# `<stage>/<digest>`.
Key = str

# Raise a stage's number in the change that alters its output.
STAGE_VERSIONS = {
    "encoder": 1,
    "train": 1,
    "embed": 1,
    "index": 1,
    "refit": 1,
    "round": 2,
    "prune": 1,
    "scores": 1,
    "measure": 1,
}


def digest_of(content: Any) -> str:
    """Return the digest of JSON values, whatever the order of their keys."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def key_of(stage: str, inputs: Any) -> Key:
    return f"{stage}/{digest_of([STAGE_VERSIONS.get(stage), inputs])}"


def stage_of(key: Key) -> str:
    return key.partition("/")[0]


def output_key(model_outputs: str, view: str) -> Key:
    """Return the key of one model's output on one view of a split.

    `model_outputs` is `key_of("embed" or "scores", weights)`. Joining the two parts lets a record
    name a model's many outputs by one key.
    """
    return f"{model_outputs}-{view[:24]}"
