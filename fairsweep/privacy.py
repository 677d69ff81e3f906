"""Keeping the libraries from calling out, and secrets out of what is recorded."""

import os
import re

OFFLINE_SWITCHES = {
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime does not read DO_NOT_TRACK
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",  # Ray posts an opt-out notice to any real URL
}
SECRET_NAME = re.compile(r"SECRET|TOKEN|PASSW|CONNECTION_STRING|(ACCESS|API)_KEY|KEY$", re.I)
SHORTEST_SECRET = 8


def stay_offline() -> None:
    """Turn off usage statistics, telemetry and update checks, unless the user chose otherwise."""
    for name, value in OFFLINE_SWITCHES.items():
        os.environ.setdefault(name, value)


def without_secrets(text: str) -> str:
    """Blank secret-looking variables and the logins in URLs, for the records and MLflow."""
    # The longest first, since one may hold another.
    for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
        if len(value) >= SHORTEST_SECRET and SECRET_NAME.search(name):
            # Printing `os.environ` or a dict escapes the lines of a private key.
            text = text.replace(value, f"<{name}>").replace(repr(value)[1:-1], f"<{name}>")
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
