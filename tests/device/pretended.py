"""Tests on the pretend accelerator. `test_pretend.py` runs them in a process of their own."""

import hashlib
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import fairsweep
from fairsweep.checkup import throughput
from fairsweep.config.experiment import ResourcesConfig
from fairsweep.methods.align import GlobalDistributionAlignment
from fairsweep.methods.bpfa import filter_bias
from fairsweep.methods.builtin import METHODS
from fairsweep.methods.loop import Trainer
from fairsweep.methods.refit import HeadRun, refit_heads
from fairsweep.models.detector import DETECTORS
from fairsweep.models.device import CPU, Runner, on_cpu
from fairsweep.stages.catalog import STAGE_NAMES
from fairsweep.stages.embed import Margins
from fairsweep.stages.inputs import DamageInputs
from fairsweep.stages.passes import batch_outputs
from fairsweep.stages.stage import Rows, Site
from tests.device import pretend
from tests.methods.toys import make_examples, make_method, make_model, make_recipe

LOSS = GlobalDistributionAlignment(None, 0.01)
XCEPTION = "legacy_xception"
BACKBONES = {"capsule": "vgg11_bn", "recce": XCEPTION, "ffd": XCEPTION, "srm": XCEPTION}


@pytest.fixture(autouse=True)
def card(monkeypatch):
    torch.set_num_threads(1)
    return pretend.plug_in(monkeypatch)


def trainer(model, method="erm", *, images=16, alignment=None, **recipe):
    recipe = make_recipe(**{"sampler": "paired", "views": model.needs.views} | recipe)
    examples = make_examples(images)
    return Trainer(Runner(model), make_method(method), examples, recipe, (0,), alignment)


def syncs_in_steps(card, training):
    """Train, count the syncs of each step, and return those of the worst."""
    update, counts = training._update, []

    def counted(steps):
        card.syncs.clear()
        sums = update(steps)
        counts.append(dict(card.syncs))
        return sums

    training._update = counted
    assert np.isfinite(training.fit()["total"]).all()
    return max(counts, key=lambda each: sum(each.values()))


def test_the_accelerator_is_strict(card):
    there = torch.arange(4.0).to(pretend.DEVICE, non_blocking=True)
    with pytest.raises(RuntimeError, match="two devices"):
        there + torch.ones(4)
    assert not card.syncs
    _ = there[there > 1], there.sum().item(), there.cpu(), torch.ones(2).to(pretend.DEVICE)
    assert card.syncs.total() == 4


@pytest.mark.parametrize("name", list(METHODS))
def test_no_method_waits_in_a_step_with_sam_and_alignment(card, name):
    architecture = METHODS[name].architecture
    training = trainer(make_model(architecture), name, alignment=LOSS.of_outputs, sam_rho=0.05)
    syncs = syncs_in_steps(card, training)
    assert not sum(syncs.values()), syncs


def test_a_longer_epoch_waits_no_more_often(card):
    counts = []
    for images in (16, 48):
        training = trainer(make_model(), images=images, augment=("flip",))
        card.syncs.clear()
        training.fit()
        counts.append(card.syncs.total())
    assert counts[0] == counts[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", list(DETECTORS))
def test_each_detector_trains_without_waiting_and_scores_as_on_the_cpu(card, name):
    model = make_model(name, backbone=BACKBONES.get(name, "test_resnet"), blank_head=True)
    training = trainer(model, model.trained_by or "erm", images=4, batch_size=4, lr=1e-3)
    syncs = syncs_in_steps(card, training)
    assert not sum(syncs.values()), syncs
    found = training.runner.margins(training.examples.inputs)
    with on_cpu():
        expected = Runner(model, "float32").margins(training.examples.inputs)
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_a_refit_waits_in_no_step_and_agrees_with_the_cpu(card):
    features = np.random.default_rng(0).normal(size=(64, 6)).astype(np.float16)
    examples = replace(make_examples(64), inputs=features)
    start = torch.ones(6), torch.zeros(()), torch.ones(6)
    runs, counts = [HeadRun(*start, 1, LOSS), HeadRun(*start), HeadRun(*start, 9, LOSS)], []
    for size in (64, 16):
        recipe = make_recipe(sampler="paired", batch_size=size)
        card.syncs.clear()
        found = refit_heads(examples, runs, recipe, (0,), pretend.DEVICE)
        counts.append(card.syncs.total())
    assert counts[0] == counts[1]
    for ours, expected in zip(found, refit_heads(examples, runs, recipe, (0,), CPU), strict=True):
        torch.testing.assert_close(ours.weight, expected.weight)


@pytest.mark.parametrize("sizes", [[(40, 36)], [(40, 36), (30, 30)], [(64, 64)]])
def test_scoring_runs_the_model_on_one_thread_without_waiting(card, tmp_path, sizes):
    rng, rows = np.random.default_rng(0), []
    for number in range(36):
        pixels = rng.integers(256, size=(*sizes[number % len(sizes)], 3), dtype=np.uint8)
        Image.fromarray(pixels).save(file := tmp_path / f"{number}.png")
        rows.append({"path": str(file), "digest": hashlib.sha256(file.read_bytes()).hexdigest()})
    noise = DamageInputs(name="GN", settings={}, plugin=None, level=5, seed=0)
    pack = [
        Margins(
            inputs=Margins.Inputs(weights="model", images="", damage=damage),
            site=Site((), ResourcesConfig()),
            rows=Rows(""),
            view=view,
        )
        for view, damage in (("clean", None), ("noisy", noise))
    ]

    def scores():
        runner = Runner(make_model().eval(), "float32")
        card.syncs.clear()
        outputs = list(batch_outputs(pack, {"model": runner}, pd.DataFrame(rows), 4))
        assert not card.syncs
        return [torch.cat([o[s.key].cpu() for o in outputs if s.key in o]) for s in pack]

    found = scores()
    assert card.threads == {threading.get_ident()}
    with on_cpu():
        torch.testing.assert_close(found, scores())


def test_scoring_and_pruning_go_on_in_smaller_batches(card):
    examples, runner = make_examples(), Runner(make_model().eval())

    def results():
        output = runner.infer(examples.inputs)
        bias = filter_bias(runner, [(examples.inputs, examples.groups)])
        return output.logits.cpu(), output.map.cpu(), bias

    expected = results()
    card.most_images = 5
    torch.testing.assert_close(results(), expected)
    assert "4 images at a time" in runner.notes[-1]
    card.most_images = 0
    with pytest.raises(torch.OutOfMemoryError):
        results()


@pytest.mark.parametrize(("sampler", "sam_rho"), [("shuffle", 0), ("paired", 0.05)])
def test_micro_batches_give_the_whole_batchs_step(card, sampler, sam_rho):
    def trained():
        # It has no BatchNorm, which would see the parts. 18 images do not divide evenly.
        model = make_model(backbone="test_convnext")
        training = trainer(model, images=18, batch_size=18, sampler=sampler, sam_rho=sam_rho)
        return training.fit(), model.cpu().state_dict(), training.runner.notes

    *expected, notes = trained()
    assert not notes
    card.most_images = 6
    *found, notes = trained()
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    assert "each batch of 18 now runs in 4 parts" in notes[-1]
    card.most_images = 2
    with pytest.raises(torch.OutOfMemoryError):
        trained()


def test_a_micro_batch_keeps_its_views_and_its_pairs(card):
    training, seen = trainer(make_model("core"), batch_size=16, alignment=LOSS.of_outputs), []
    losses = training.method.losses
    training.method.losses = lambda *given: seen.append(given[2]) or losses(*given)
    card.most_images = 16
    training.fit()
    assert [batch.labels.tolist() for batch in seen] == 2 * [2 * ([0] * 4 + [1] * 4)]
    assert all(torch.equal(*batch.images.cpu().chunk(2)) for batch in seen)


@pytest.mark.slow
@pytest.mark.parametrize("error", [0, 0.01])
def test_the_doctor_runs_every_stage_and_finds_a_card_that_miscalculates(
    card, monkeypatch, tmp_path_factory, error
):
    backbones = () if error else throughput.ON_CPU.backbones
    monkeypatch.setattr(throughput, "ON_GPU", throughput.Workload(backbones, 36, 32, 0.1))
    monkeypatch.setattr("fairsweep.models.device.PIXELS_PER_GPU_BATCH", 64 * 32**2)
    card.convolution_error = error
    found = fairsweep.doctor(address="inline", workspace=tmp_path_factory.getbasetemp() / "space")
    checks = {check.topic: check for check in found.checks}
    assert checks["stages"].state == "ok", found
    assert set(checks["agreement"].figures) == set(STAGE_NAMES) - {"measure", "refit"}
    assert found.ready == (not error), found
    if error:
        assert "embed by" in checks["agreement"].text and checks["agreement"].fix
    else:
        assert checks["throughput"].figures["fed"] > 0
