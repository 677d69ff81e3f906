"""A detector as an ONNX graph from resized pixels to score and flag."""

import contextlib
import importlib.util
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairsweep.errors import InputError
from fairsweep.export.destination import ONNX
from fairsweep.export.scoring import ExportedModel
from fairsweep.models.detector import Detector
from fairsweep.models.weights import brief

TOLERANCE = 1e-3


class Deployed(nn.Module):
    """Takes uint8 RGB (batch, side, side, 3), so that a caller cannot normalise it wrongly."""

    pixel_mean: Tensor
    pixel_std: Tensor
    threshold: Tensor

    def __init__(self, detector: Detector, threshold: float) -> None:
        super().__init__()
        self.detector, steps = detector, detector.spec.preprocessing
        self.register_buffer("pixel_mean", torch.tensor(steps.mean))
        self.register_buffer("pixel_std", torch.tensor(steps.std))
        self.register_buffer("threshold", torch.tensor([threshold], dtype=torch.float64))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        normalised = (images.float() / 255 - self.pixel_mean) / self.pixel_std
        scores = self.detector(normalised.permute(0, 3, 1, 2).contiguous()).margins
        return scores, scores.double() >= self.threshold


class OnnxWriter:
    """Traces each architecture once, which takes seconds, and gives it each run's weights."""

    def __init__(self) -> None:
        for name in ("onnx", "onnxruntime", "onnxscript"):
            if importlib.util.find_spec(name) is None:
                fix = "Install fairsweep with its `onnx` extra."
                raise InputError(f"this format needs the package {name}.", fix, key="--format")
        self._spec: Any = None
        self._program: Any = None

    def write(self, folder: Path) -> None:
        """Add the graph to a model's folder; refuse it unless ONNX Runtime gives torch's scores."""
        import onnxruntime

        exported, file = ExportedModel(folder, precision="float32", trust_code=True), folder / ONNX
        detector = exported.detector.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        model = Deployed(detector, exported.threshold).eval()
        side = detector.spec.preprocessing.image_size
        pixels = np.random.default_rng(0).integers(0, 256, (3, side, side, 3), np.uint8)
        with torch.no_grad():
            expected = model(torch.from_numpy(pixels))[0].numpy()
        # Each of torch's exporter, ONNX and ONNX Runtime has exceptions of its own.
        try:
            if detector.spec != self._spec:
                self._program, self._spec = _traced(model, pixels[:2]), detector.spec
            stored = self._program.model.graph.initializers
            state: dict[str, Tensor] = dict(model.named_parameters(remove_duplicate=False))
            state |= model.named_buffers(remove_duplicate=False)
            self._program.apply_weights({k: v.detach() for k, v in state.items() if k in stored})
            self._program.save(file, external_data=False)
            options = onnxruntime.SessionOptions()
            options.log_severity_level = 3
            session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
            found = session.run(["score"], {"images": pixels})[0]
        except Exception as error:
            raise _refusal(detector, brief(error.__cause__ or error)) from error
        if not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE):
            raise _refusal(detector, f"Its scores differ by {np.abs(found - expected).max():.3g}.")


def _traced(model: Deployed, pixels: Any) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        # Unoptimised, the weights keep their names. ONNX Runtime optimises when it loads.
        program: Any = torch.onnx.export(
            model,
            (torch.from_numpy(pixels),),
            input_names=["images"],
            output_names=["score", "flagged"],
            dynamic_shapes=({0: "batch"},),
            optimize=False,
            verbose=False,
        )
    # These hold stack traces, with the folders of this machine.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program


def _refusal(detector: Detector, reason: str) -> InputError:
    name = f"{detector.spec.architecture} on {detector.spec.backbone}"
    fix = "Export it without --format, and use `fairsweep predict` or `fairsweep.load_model`."
    return InputError(f"{name} cannot be written as ONNX. {reason}", fix, key="--format")
