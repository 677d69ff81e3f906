"""Each library finds its switch set when it is imported. None of them is really imported here."""

import json
import os
import subprocess
import sys

import pytest

# Ends the process at the library's import, so that nothing can call out.
WATCH = """
import json, os, pathlib, sys
class Watch:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            print(json.dumps(os.environ.get(sys.argv[2])), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch())
"""
STANDALONE = """
import runpy, types
sys.modules["fairsweep.data.images"] = types.SimpleNamespace(Pixels=0, read_image=0, resize=0)
runpy.run_path(sys.argv[3])["_load_pyfunc"](".")
"""


@pytest.mark.parametrize(
    ("library", "switch", "code"),
    [
        ("huggingface_hub", "HF_HUB_DISABLE_TELEMETRY", "import fairsweep.models.weights"),
        ("onnxruntime", "ORT_DISABLE_TELEMETRY", "import fairsweep, onnxruntime"),
        ("onnxruntime", "ORT_DISABLE_TELEMETRY", STANDALONE),
        ("albumentations", "NO_ALBUMENTATIONS_UPDATE", "import fairsweep, albumentations"),
    ],
    ids=["hub", "onnx", "exported model", "albumentations"],
)
def test_the_switch_is_set_before_the_import(library, switch, code, request):
    standalone = request.config.rootpath / "fairsweep" / "export" / "standalone.py"
    command = [sys.executable, "-c", WATCH + code, library, switch, standalone]
    variables = {name: value for name, value in os.environ.items() if name != switch}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == "1"
