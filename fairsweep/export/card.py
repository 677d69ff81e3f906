"""The model card: one run's results by group and under damage, in Markdown."""

import json
from collections.abc import Iterable, Iterator, Sequence

from fairsweep.data.images import EQUALIZED
from fairsweep.display.markdown import escape, pipe_table
from fairsweep.display.table import Table
from fairsweep.display.text import mean_text, metric_text, percent
from fairsweep.export.description import Description
from fairsweep.results.block import MATCHED, REMATCHED, RowKey
from fairsweep.results.places import Place
from fairsweep.results.stored import StoredScores

POOLED = ("n_real", "n_fake", "auc", "tpr", "fpr")
GAPS = ("f_fpr", "f_meo", "f_oae", "f_dp", "es_auc")


def model_card(about: Description, scores: StoredScores) -> str:
    clean = [place for place in scores.places() if not place.level]
    overview = [[place.name, *_cells(scores, place, POOLED)] for place in clean]
    # Test where there is one: validation chose the model, and so flatters it.
    shown = [p for p in clean if p.split == "test" or Place(p.dataset) not in clean]
    parts = [
        f"# Deepfake detector {about.point}, seed {about.seed}",
        *(f"> {escape(warning)}" for warning in about.warnings),
        *_origin(about),
        *_usage(about),
        "## Results",
        "Percent, at the model's threshold and in float32; – is undefined. These are one run's "
        "values, with no intervals: `fairsweep results --intervals` gives them. Validation chose "
        "the model and the threshold, so expect the test values.",
        _table(["Split", *map(metric_text, POOLED)], overview),
        *(part for place in shown for part in _details(scores, place)),
        "## Limits",
        "The threshold holds for images like the validation images. On other cameras, crops, "
        "compression or forgery methods, measure the rates again. The groups are the data's own "
        "labels, and say nothing of people whom the data lacks. A flag is no proof of forgery.",
        *(f"- {escape(note)}" for note in about.notes),
    ]
    return "\n\n".join(parts) + "\n"


def _origin(about: Description) -> Iterator[str]:
    facts = {
        "Sweep": about.sweep,
        "Detector": f"{about.spec.architecture} on {about.spec.backbone}",
        "Origin": about.provenance,
        **about.params,
        **{f"Digest of {name}": dataset["digest"] for name, dataset in about.data.items()},
    }
    # Settings are given in full, so that they can be typed again.
    texts = (v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in facts.values())
    yield _table(["Setting", "Value"], zip(facts, texts, strict=True))
    values = (map(mean_text, split) for split in (about.val, about.test))
    yield _table(["Objective", "Validation", "Test"], zip(about.objectives, *values, strict=True))


def _usage(about: Description) -> Iterator[str]:
    steps = about.spec.preprocessing
    yield "## Use"
    trust = " --trust-code" if about.plugin else ""
    yield f"```\nfairsweep predict THIS_FOLDER IMAGES --out scores.csv{trust}\n```"
    if EQUALIZED in steps.interpolation:
        yield (
            "It was trained on equalized images. `predict` and the MLflow model equalize new ones; "
            "to call the network itself, resize with `fairsweep.data.images.resize`."
        )
    yield (
        f"It takes a face crop as upright RGB, resized to {steps.image_size} × {steps.image_size} "
        f"({escape(steps.interpolation)}) without cropping, scaled to 0..1, and normalised with "
        f"mean {steps.mean} and sd {steps.std}. Its score is a logit, higher for fakes. "
        f"**An image is flagged at a score of {about.threshold:.6g} or more**, which flags at most "
        f"{percent(about.target_fpr, 'g')} % of the reals in the clean validation split of "
        f"{escape(about.train_on)}."
    )
    yield (
        "If the folder has a `model.onnx`, it takes `images`, resized RGB as uint8 in the shape "
        "(batch, side, side, 3), normalises them itself, and gives `score` and `flagged`. "
        "ONNX Runtime sends telemetry unless `ORT_DISABLE_TELEMETRY=1` is set."
    )


def _details(scores: StoredScores, place: Place) -> Iterator[str]:
    if attributes := scores.attributes(place):
        yield f"### By group, {escape(place.name)}"
        groups = [k[:2] for k in scores.keys(place) if k.metric == "n_real" and k.group is not None]
        rows = [[*map(str, group), *_cells(scores, place, POOLED, *group)] for group in groups]
        yield _table(["Attribute", "Group", *map(metric_text, POOLED)], rows)
        rows = [[name, *_cells(scores, place, GAPS, name)] for name in attributes]
        yield _table(["Attribute", *map(metric_text, GAPS)], rows)
        least = scores.rules.min_group_size
        yield f"A gap leaves out groups with under {least} images of the class that it needs."
    ladder = [other for other in scores.places() if other[:2] == place[:2]]
    if ladder[1:]:
        yield f"### Under damage, {escape(place.name)}"
        columns = {metric_text(name): RowKey.at(MATCHED, name) for name in POOLED[2:]}
        for attribute in attributes[-1:]:
            columns[f"F_FPR ({attribute})"] = RowKey(attribute, None, MATCHED, "f_fpr")
            columns["Rematched"] = RowKey(attribute, None, REMATCHED, "f_fpr")
        cells = {p: [mean_text(scores.mean(p, key)) for key in columns.values()] for p in ladder}
        lines = [[p.perturbation, str(p.level), *own] for p, own in cells.items()]
        yield _table(["Damage", "Level", *columns], lines)
        yield (
            "Damage can push the FPR towards 0, and every FPR gap with it. A rematched gap "
            "sets the threshold again on the damaged images."
        )


def _cells(
    scores: StoredScores, place: Place, metrics: Sequence[str], *group: str | None
) -> Iterator[str]:
    for metric in metrics:
        value = scores.mean(place, RowKey.at(MATCHED, metric, *group))
        yield f"{value:,.0f}" if metric.startswith("n_") else mean_text(value)


def _table(heads: Sequence[str], lines: Iterable[Sequence[str | int]]) -> str:
    return pipe_table(Table.of(heads, lines))
