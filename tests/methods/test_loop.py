import copy
import io
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fairsweep.data.augment import Augmenter
from fairsweep.data.pixels import ahead
from fairsweep.methods.builtin import METHODS
from fairsweep.methods.feed import Feed
from fairsweep.methods.loop import Diverged, Trainer
from fairsweep.methods.optimizer import make_optimizer
from fairsweep.models.device import Runner
from tests.methods.toys import make_examples, make_method, make_model, make_recipe

EXAMPLES = make_examples()


def trainer(name="erm", *, model=None, precision="float32", hooks=None, **recipe):
    method = make_method(name)
    model = model or make_model(method.architecture)
    if (method.needs | model.needs).paired:
        recipe["sampler"] = "paired"
    runner = Runner(model, precision)
    return Trainer(runner, method, EXAMPLES, make_recipe(**recipe), (0,), **(hooks or {}))


def trained(*names, **settings):
    training = trainer(*names, **settings)
    training.fit()
    return training.runner.model.state_dict() | training.method.state_dict()


class Saved:
    """Checkpoints in memory, written and read as a file would be."""

    data = None

    def load(self):
        return self.data and torch.load(io.BytesIO(self.data), weights_only=True)

    def save(self, state):
        torch.save(state, file := io.BytesIO())
        self.data = file.getvalue()


def test_a_sam_step_by_hand():
    runner = Runner(make_model(), "float32")
    batch = Feed(EXAMPLES, make_recipe(), runner).batch(np.arange(16), 0)

    def gradients(model):
        loss = F.cross_entropy(model.train()(batch.images).logits, batch.labels)
        return torch.autograd.grad(loss, list(model.parameters()))

    expected, neighbour = runner.model, copy.deepcopy(runner.model)
    first = gradients(expected)  # the one pass that moves the running statistics
    norm = math.sqrt(sum(g.square().sum() for g in first))
    for parameter, g in zip(neighbour.parameters(), first, strict=True):
        parameter.data += 0.05 * g / norm
    for parameter, g in zip(expected.parameters(), gradients(neighbour), strict=True):
        parameter.data -= 0.1 * g
    with_sam, without = (trained(batch_size=16, sam_rho=rho) for rho in (0.05, 0))
    torch.testing.assert_close(with_sam, expected.state_dict(), atol=1e-4, rtol=0)
    assert not torch.allclose(with_sam["head.weight"], without["head.weight"], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "state"), [("group_dro", "log_weights"), ("fair_adapter", "previous")]
)
def test_the_second_pass_of_sam_leaves_the_methods_state(name, state):
    with_sam, without = (trained(name, batch_size=16, sam_rho=rho)[state] for rho in (0.5, 0))
    torch.testing.assert_close(with_sam, without, equal_nan=True)


@pytest.mark.parametrize("rho", [0, 0.05])
def test_accumulation_equals_a_large_batch(rho):
    def weights(**recipe):  # of a network without BatchNorm, which would see the difference
        model = make_model(backbone="test_vit")
        return trained(model=model, sam_rho=rho, schedule="cosine", lr=0.01, epochs=2, **recipe)

    torch.testing.assert_close(weights(batch_size=4, accumulate=2), weights(batch_size=8))


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("erm", {"optimizer": "adamw", "schedule": "one_cycle", "augment": ("flip", "jpeg")}),
        ("group_dro", {"momentum": 0.9, "schedule": "cosine", "sampler": "balanced"}),
        ("pg_fdd", {"optimizer": "amsgrad", "sam_rho": 0.05}),
        ("fair_adapter", {"optimizer": "adam"}),
    ],
)
def test_a_resumed_training_equals_an_unbroken_one(name, recipe):
    saved, epochs_run = Saved(), []
    hooks = {"checkpoints": saved, "after_epoch": epochs_run.append}
    unbroken, resumed = (trainer(name, epochs=2, lr=1e-3, hooks=hooks, **recipe) for _ in "ab")
    assert unbroken.fit() == resumed.fit()
    assert epochs_run == [1, 2, 2]
    states = (training.runner.model.state_dict() for training in (unbroken, resumed))
    torch.testing.assert_close(*states, atol=0, rtol=0)


def test_the_best_epoch_is_kept_across_a_resume():
    aucs = iter([0.6, 0.9, 0.7, 0.7])
    hooks = {"validate": lambda: next(aucs), "keep_best": True, "checkpoints": Saved()}
    unbroken, resumed = (trained(epochs=3, hooks=hooks) for _ in "ab")
    torch.testing.assert_close(unbroken, trained(epochs=2))
    torch.testing.assert_close(resumed, unbroken)


def test_patience_ends_a_training_that_no_longer_improves_also_across_a_resume():
    aucs, reports = iter([0.6, 0.5, 0.9, 0.9, 0.8, 0.8]), []
    hooks = {"validate": lambda: next(aucs), "checkpoints": Saved(), "report": reports.append}
    for _ in ("unbroken", "resumed"):
        curves = trainer(epochs=9, patience=2, hooks=hooks).fit()
        assert curves["val_auc"] == [0.6, 0.5, 0.9, 0.9, 0.8]
    assert [report.epoch for report in reports] == [0, 1, 2, 3, 4, 5, 4, 5]
    assert [len(r.usage.get("images_per_second", ())) for r in reports] == [0, 1, 2, 3, 4, 5, 4, 5]


@pytest.mark.parametrize("name", [*METHODS, "ucf"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_method_learns_and_each_term_is_a_curve(name, precision):
    name, architecture = (name, METHODS[name].architecture) if name in METHODS else ("erm", name)
    model = make_model(architecture, blank_head=True)
    recipe = {"optimizer": "adamw", "lr": 3e-3, "epochs": 8}
    training = trainer(name, model=model, precision=precision, **recipe)
    curves = training.fit()
    margins = training.runner.infer(EXAMPLES.inputs).margins
    assert (margins[1::2, None] > margins[::2]).float().mean() > 0.9
    assert curves.pop("total") == pytest.approx(np.sum(list(curves.values()), axis=0), rel=1e-4)


@pytest.mark.parametrize("rho", [0, 0.05])
def test_alignment_sees_one_group_and_leaves_the_running_statistics(rho):
    def alignment(batch, output, one_group, group_output):
        assert len(one_group.groups.unique()) == 1
        return (output.margins.mean() - group_output.margins.mean()).square()

    aligned = trained(batch_size=16, sam_rho=rho, hooks={"alignment": alignment})
    plain = trained(batch_size=16, sam_rho=rho)
    for name in plain:
        if "running" in name or name == "head.weight":
            assert torch.equal(aligned[name], plain[name]) == ("running" in name), name


@pytest.mark.parametrize(("resumes", "expected"), [(False, [0.25, 0.5, 0.75, 1]), (True, [1] * 4)])
def test_a_method_is_told_how_far_the_base_training_is(resumes, expected):
    training, seen = trainer(epochs=2, hooks={"resumes_method": resumes}), []
    training.runner.model.register_forward_hook(lambda *_: seen.append(training.method.progress))
    training.fit()
    assert seen == expected


def test_divergence_is_reported():
    with pytest.raises(Diverged, match="lower learning rate"):
        trained(lr=1e30)


def rates(schedule, epochs, steps):
    recipe = make_recipe(schedule=schedule, epochs=epochs, lr=1)
    optimizer, scheduler = make_optimizer([torch.zeros(1, requires_grad=True)], recipe, steps)
    for _ in range(epochs * steps):
        yield optimizer.param_groups[0]["lr"]
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize("schedule", ["constant", "one_cycle", "cosine", "step"])
@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_even_the_shortest_schedule_learns(schedule, steps):
    values = list(rates(schedule, 1, steps))
    assert min(values) > 0 and 0.5 < max(values) <= 1


def test_the_schedules_shapes():
    assert list(rates("cosine", 2, 2)) == pytest.approx([1, 0.853553, 0.5, 0.146447], abs=1e-6)
    assert list(rates("step", 121, 2)) == pytest.approx([1] * 120 + [0.9] * 120 + [0.81] * 2)
    cycle = list(rates("one_cycle", 10, 10))
    assert (cycle[0], cycle[29], cycle[99]) == pytest.approx((0.04, 1, 4e-6))


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "amsgrad"])
def test_a_parameter_may_get_its_first_gradient_late(optimizer):
    early, late = (torch.zeros(1, requires_grad=True) for _ in "ab")
    stepper, _ = make_optimizer([early, late], make_recipe(optimizer=optimizer, momentum=0.9), 2)
    for parameter in (early, late):
        parameter.backward()
        stepper.step()
    assert late.item() == pytest.approx(-0.1)


def test_augmentation_repeats_by_seed_on_any_thread():
    recipe = make_recipe(augment=("flip", "rotate", "blur", "colour", "jpeg", "erase"))
    feed = Feed(EXAMPLES, recipe, Runner(make_model()))

    def images(seed):
        return feed.batch(np.zeros(8, dtype=int), seed).images

    here, threaded = (list(ahead(images, range(6), threads)) for threads in (0, 2))
    assert all(map(torch.equal, here, threaded))
    assert not torch.equal(here[0], here[1])
    assert len(here[0].unique(dim=0)) > 4  # copies of one image, as a second view is
    assert (EXAMPLES.inputs == make_examples().inputs).all()


def test_both_sides_of_an_alignment_have_dropout():
    def alignment(batch, output, one_group, group_output):
        dropped.extend(
            (each.features == 0).float().mean().item() for each in (output, group_output)
        )
        return output.margins.mean()

    dropped = []
    trained(model=make_model("f3net"), batch_size=16, hooks={"alignment": alignment})
    assert len(dropped) == 2 and min(dropped) > 0.45


def test_the_smallest_images_get_a_true_gradient():
    def last_stride_gradient(precision):
        runner = Runner(make_model(side=16), precision)
        with runner.autocast(training=True):
            runner.model.train()(runner.inputs(EXAMPLES.inputs[:, :16, :16])).margins[0].backward()
        return runner.model.trunk.layer4[0].conv1.weight.grad

    torch.testing.assert_close(last_stride_gradient("bfloat16"), last_stride_gradient("float32"))


def test_augmentations_fire_independently():
    """A flip and a blur each have a chance of a half, so each of four outcomes has a quarter."""
    image = np.zeros((16, 16, 3), np.uint8)
    image[:, :4] = 255
    augment = Augmenter(("flip", "blur"))
    drawn = (augment(image, seed) for seed in range(400))
    outcomes = [2 * (each[0, 0, 0] < 128) + (len(np.unique(each)) > 2) for each in drawn]
    assert np.bincount(outcomes, minlength=4) / 400 == pytest.approx([0.25] * 4, abs=0.07)
