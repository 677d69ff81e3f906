"""PG-FDD and UCF, against the papers' wiring written out term by term."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fairsweep.errors import InputError
from fairsweep.methods.pg_fdd import group_margins, margin_loss
from fairsweep.models.build import initial_model
from fairsweep.models.detectors import disentangle
from fairsweep.models.detectors.disentangle import adain, contrastive_loss, shuffle_within
from tests.methods.toys import (
    COUNTS,
    MEAN,
    STD,
    cross_entropy,
    differ,
    gradient,
    group_cvar_by_definition,
    make_batch,
    make_method,
    make_model,
)

SIDE = 64  # maps of 2×2, on which AdaIN is more than a constant


def numpy_adain(content, style):
    content, style = np.asarray(content), np.asarray(style)
    mean, style_mean = (m.mean((2, 3), keepdims=True) for m in (content, style))
    sd, style_sd = (np.sqrt(m.var((2, 3), ddof=1, keepdims=True) + 1e-5) for m in (content, style))
    return torch.tensor(style_sd * (content - mean) / sd + style_mean)


def triplets(anchors, positives, negatives):
    near, far = (np.linalg.norm(anchors - other, axis=1) for other in (positives, negatives))
    return np.maximum(near - far + 3, 0).mean()


def contrast(features, order):
    real, fake = np.split(np.asarray(features), 2)
    other_real, other_fake = np.split(np.asarray(features)[order], 2)
    return triplets(real, other_real, other_fake) + triplets(fake, other_fake, other_real)


def decode(decoder, content, style):
    def enlarge(feature_map, factor):
        return F.interpolate(feature_map, scale_factor=factor, mode="bilinear", align_corners=True)

    for stage in decoder.stages:
        content, style = stage(enlarge(numpy_adain(content, style), 2)), stage(enlarge(style, 2))
    return enlarge(decoder.to_pixels(content), 4).tanh()


def lively(architecture):
    """Return a model in eval mode whose maps vary enough for a wrong wiring to show."""
    model = make_model(architecture, side=SIDE)
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
    return model.eval()


def common_terms(model, batch, content):
    forgery = model.encoder_f(batch.images)
    specific, shared = model.block_spe(forgery), model.block_sha(forgery)
    pixels = batch.images * torch.tensor(STD)[:, None, None] + torch.tensor(MEAN)[:, None, None]
    reconstruction = sum(
        (decode(model.decoder, drawn, style) - (2 * target - 1)).abs().mean().item()
        for drawn, target in zip(content.chunk(2), pixels.chunk(2), strict=True)
        for style in torch.cat([specific, shared], 1).chunk(2)
    )
    specific, shared = specific.mean((2, 3)), shared.mean((2, 3))
    return {
        "specific": 0.1 * cross_entropy(model.head_spe(specific), batch.forgeries).mean(),
        "reconstruction": 0.3 * reconstruction,
        "contrastive": 0.05 * (contrast(shared, BY_LABEL) + contrast(specific, BY_FORGERY)),
    }


BY_LABEL, BY_FORGERY = [1, 2, 3, 0, 5, 6, 7, 4], [3, 2, 1, 0, 6, 7, 4, 5]


@pytest.fixture
def known_positives(monkeypatch):
    def choose(classes):
        return torch.tensor(BY_LABEL if classes.max() == 1 else BY_FORGERY)

    monkeypatch.setattr(disentangle, "shuffle_within", choose)


@torch.no_grad()
def test_every_term_of_pg_fdd(known_positives):
    model, batch = lively("pg_fdd"), make_batch(side=SIDE)
    images, known = batch.images, batch.groups >= 0
    shared = model.block_sha(model.encoder_f(images))
    demographic = model.group_maps(images)["demographic"]
    fused = numpy_adain(demographic, shared).mean((2, 3))
    fused_losses = cross_entropy(model.head(F.leaky_relu(model.hidden(fused))), batch.labels)
    group_logits, groups = model.head_fair(demographic.mean((2, 3)))[known], batch.groups[known]
    margins = np.diag(0.5 * (min(COUNTS) / np.array(COUNTS)) ** 0.25)[groups]
    content = numpy_adain(model.encoder_fair(images), model.encoder_c(images))
    expected = common_terms(model, batch, content) | {
        "shared": cross_entropy(model.head_sha(shared.mean((2, 3))), batch.labels).mean(),
        "demographic": 0.1 * cross_entropy(30 * (group_logits.numpy() - margins), groups).mean(),
        "fairness": 2 * group_cvar_by_definition(fused_losses, batch.groups),
    }
    terms = make_method("pg_fdd", **{"lambda": 2}).losses(model, model(images), batch)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


@torch.no_grad()
def test_every_term_of_ucf(known_positives):
    model, batch = lively("ucf"), make_batch(side=SIDE)
    pooled = model.block_sha(model.encoder_f(batch.images)).mean((2, 3))
    logits = model.head(F.leaky_relu(model.hidden(pooled)))
    expected = common_terms(model, batch, model.encoder_c(batch.images))
    expected["classification"] = cross_entropy(logits, batch.labels).mean()
    terms = make_method("erm").losses(model, model(batch.images), batch)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


@torch.no_grad()
def test_the_decoder_equals_four_separate_passes():
    decoder = lively("ucf").decoder
    content, style = torch.randn(2, 4, 16, 2, 2)
    expected = [decode(decoder, content, styles) for styles in (style, style[[2, 3, 0, 1]])]
    drawn = decoder(content, style, swapped_too=True)
    torch.testing.assert_close(drawn, torch.cat(expected), atol=1e-4, rtol=0)


def test_margins_for_the_faceforensics_groups():
    margins = group_margins((2475, 25443, 1468, 4163, 8013, 31281, 1111, 2185))
    expected = [0.4093, 0.2286, 0.4664, 0.3594, 0.3051, 0.2171, 0.5, 0.4222]
    assert margins.tolist() == pytest.approx(expected, abs=1e-4)


def test_the_margin_loss_survives_empty_and_unknown_groups():
    margins = group_margins((16, 0, 1))
    assert margins.tolist() == [0.25, 0, 0.5]
    assert margin_loss(torch.randn(2, 3), torch.tensor([-1, -1]), margins) == 0


@pytest.mark.parametrize(
    ("setting", "reached"),
    [
        ({"lambda": 50}, "encoder_f."),
        ({"alpha": 1}, "head."),
        ({"inner_alpha": 0.1}, "head."),
        ({"demographic": 0}, "encoder_fair."),
        ({"specific": 0}, "block_spe."),
        ({"contrastive": 0}, "block_sha."),
        ({"reconstruction": 0}, "decoder."),
    ],
)
def test_each_term_of_pg_fdd_changes_the_gradient(setting, reached):
    methods = make_method("pg_fdd"), make_method("pg_fdd", **setting)
    assert differ(*(gradient(make_model("pg_fdd"), m, make_batch()) for m in methods), reached)


def test_adain_of_a_single_position_is_the_style():
    content, style = torch.randn(2, 3, 4, 1, 1)
    torch.testing.assert_close(adain(content, style), style)


def test_shuffles_are_permutations_within_classes():
    torch.manual_seed(0)
    classes = torch.tensor([0, 2, 0, 1, 2, 0])
    drawn = {tuple(shuffle_within(classes).tolist()) for _ in range(200)}
    assert len(drawn) == 3 * 2 * 2
    for order in drawn:
        assert sorted(order) == list(range(6)) and classes[list(order)].equal(classes)


def test_a_sample_that_is_its_own_positive_has_a_finite_gradient():
    features = torch.eye(2, requires_grad=True)
    contrastive_loss(features, torch.tensor([0, 1])).backward()
    assert features.grad.isfinite().all() and features.grad.any()


@pytest.mark.parametrize("architecture", ["ucf", "pg_fdd"])
@torch.no_grad()
def test_scoring_runs_only_the_forgery_branch(architecture):
    model, ran = make_model(architecture, side=SIDE).eval(), set()
    for name, part in model.named_children():
        part.register_forward_hook(lambda *_, name=name: ran.add(name))
    output = model(make_batch(side=SIDE).images)
    assert ran == {"encoder_f", "block_sha", "hidden", "head"}
    torch.testing.assert_close(F.leaky_relu(output.map.mean((2, 3))), output.features)


@pytest.mark.parametrize(("backbone", "side"), [("test_resnet", 40), ("test_vit", 32)])
@torch.no_grad()
def test_reconstructions_have_the_images_shape_on_any_backbone(backbone, side):
    images = make_batch(side=side).images[:3]
    drawn = make_model("pg_fdd", backbone=backbone, side=side).eval().reconstruct(images)
    assert drawn.shape == images.shape and drawn.abs().max() <= 1


def test_a_width_that_cannot_be_halved_is_refused():
    with pytest.raises(InputError, match="multiple of 8"):
        initial_model(make_model("ucf").spec.model_copy(update={"neck": 20}), None)
