"""Keeping the libraries from calling out, and secrets out of what is recorded."""

import os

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
SECRET_WORDS = ("SECRET", "TOKEN", "PASSWORD", "ACCESS_KEY", "API_KEY")
SHORTEST_SECRET = 8


def stay_offline() -> None:
    """Turn off usage statistics, telemetry and update checks, unless the user chose otherwise."""
    for name, value in OFFLINE_SWITCHES.items():
        os.environ.setdefault(name, value)


def without_secrets(text: str) -> str:
    """Blank the values of secret-looking variables, since a reason goes into records and MLflow."""
    for name, value in os.environ.items():
        if len(value) >= SHORTEST_SECRET and any(word in name.upper() for word in SECRET_WORDS):
            text = text.replace(value, f"<{name}>")
    return text
