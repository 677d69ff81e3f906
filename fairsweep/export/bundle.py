"""The code and data of an MLflow model, gathered so that it loads without fairsweep."""

import hashlib
import shutil
from pathlib import Path

from fairsweep.data import images
from fairsweep.export.destination import DESCRIPTION, ONNX, ONNX_WEIGHTS
from fairsweep.versions import installed

REQUIRED = ("onnxruntime", "numpy", "pandas", "pillow", "opencv-python-headless")


def bundle(model: Path, into: Path) -> tuple[Path, Path, list[str]]:
    """Gather the package, data and requirements that score with the `model.onnx` in `model`."""
    scorer = Path(__file__).with_name("standalone.py").read_bytes()
    sources = {
        "__init__.py": scorer.replace(f"from {images.__name__} ".encode(), b"from .images "),
        "images.py": Path(images.__file__).read_bytes(),
    }
    # Named by its content, so that one process can load models of several fairsweep versions.
    package = into / f"detector_{hashlib.sha256(b''.join(sources.values())).hexdigest()[:8]}"
    data = into / "detector"
    package.mkdir()
    data.mkdir()
    for name, content in sources.items():
        (package / name).write_bytes(content)
    for name in (DESCRIPTION, ONNX, ONNX_WEIGHTS):
        if (model / name).exists():
            shutil.copyfile(model / name, data / name)
    versions = installed(REQUIRED)
    return package, data, [f"{n}=={versions[n]}" if n in versions else n for n in REQUIRED]
