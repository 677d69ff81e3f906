import json
import shutil

import pytest
import timm
import torch
from safetensors.torch import save_file

from fairsweep.errors import InputError
from fairsweep.models.build import initial_model
from fairsweep.models.spec import Start
from tests.models import foreign


def pictures(side, count=2):
    images = torch.rand(count, 3, side, side, generator=torch.Generator().manual_seed(1)) * 2 - 1
    images[0] = images[0].cumsum(1).div(side**0.5).clamp(-1, 1)  # so that the scores differ
    return images


def margins(model, images):
    with torch.no_grad():
        return model.eval()(images).margins


@pytest.fixture
def file(tmp_path):
    yield tmp_path / "detector.pth"
    shutil.rmtree(tmp_path)  # pytest would keep gigabytes


@pytest.mark.parametrize(
    ("writer", "architecture", "dropped"),
    [
        (foreign.xception, "plain", "backbone.adjust_channel.*"),
        (foreign.ffd, "ffd", "backbone.adjust_channel.*"),
        (foreign.spsl, "spsl", "backbone.adjust_channel.*"),
        (foreign.f3net, "f3net", "FAD_head.filters.3.base"),
        (foreign.recce, "recce", "backbone.*, model.encoder.fc.*"),
        (foreign.srm, "srm", "backbone_srm.last_linear.*"),
        (foreign.capsule, "capsule", ""),
        (foreign.ucf, "ucf", "encoder_f.last_linear.*"),
        (foreign.pg_fdd, "pg_fdd", "block_fused.*"),
    ],
)
def test_foreign_checkpoint_gives_its_own_scores(resolve, file, writer, architecture, dropped):
    net, images = foreign.Net(), pictures(256)
    expected = writer(net, images).diff()[:, 0]
    torch.save({f"module.{key}": value for key, value in net.weights.items()}, file)

    resolved = resolve(checkpoint=file)

    assert resolved.spec.architecture == architecture
    assert resolved.spec.preprocessing.dump() == {
        "image_size": 256,
        "interpolation": "bilinear" if architecture == "pg_fdd" else "opencv_bicubic",
        "mean": [0.5] * 3,
        "std": [0.5] * 3,
    }
    assert dropped in " ".join(resolved.notes)
    # The data here has other numbers of groups and forgery methods than the checkpoint's had.
    spec = resolved.spec.model_copy(update={"groups": 4, "forgeries": 5})
    assert expected.diff().abs() > 5e-3
    found = margins(initial_model(spec, resolved.start), images)
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=0)


@pytest.fixture(scope="module")
def capsule_weights():
    net = foreign.Net()
    foreign.capsule(net, pictures(16))
    return net.weights


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"extra.weight": torch.ones(1)}, "Unexpected: extra.weight"),
        ({"fea_ext.capsules.9.0.bias": None}, "Missing: capsules.9.0.bias"),
        ({"vgg_ext.vgg_1.0.bias": torch.ones(3)}, "vgg_ext.vgg_1.0.bias is [3], not [64]"),
        ({"vgg_ext.vgg_1.2.bias": torch.full((64,), torch.nan)}, "vgg_ext.vgg_1.2.bias, which"),
    ],
)
def test_a_key_that_does_not_match_is_named(resolve, file, capsule_weights, change, named):
    torch.save({k: v for k, v in (capsule_weights | change).items() if v is not None}, file)
    with pytest.raises(InputError) as raised:
        resolve(checkpoint=file)
    assert named in str(raised.value)


@pytest.mark.parametrize(
    ("block", "key"),
    [
        ({"image_size": 224}, "image_size"),
        ({"detector": "plain"}, "detector"),
        ({"backbone": "vgg16"}, "backbone"),
        ({"neck": 64}, "neck"),
        ({"normalize": {"mean": 0.4, "std": 0.5}}, "normalize"),
        ({"pretrained": "other.pth"}, "pretrained"),
        ({"architecture": "pg_fdd"}, "checkpoint"),
    ],
)
def test_a_conflicting_setting_is_refused(resolve, file, capsule_weights, block, key):
    torch.save(capsule_weights, file)
    agreeing = {
        "image_size": 256,
        "detector": None if "architecture" in block else "capsule",
        "backbone": "vgg19.tv_in1k",
        "normalize": {"mean": 0.5, "std": 0.5},
    }
    with pytest.raises(InputError) as raised:
        resolve(checkpoint=file, **agreeing | block)
    assert raised.value.key == f"model.{key}"


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_convnext", "test_vit", "lcnet_035"])
def test_timm_state_dict(build, file, backbone, classes):
    theirs = timm.create_model(backbone, num_classes=classes).eval()
    torch.nn.init.normal_(theirs.get_classifier().weight)
    torch.nn.init.normal_(theirs.get_classifier().bias)
    torch.save({"epoch": 3, "state_dict": theirs.state_dict()}, file)
    size = theirs.pretrained_cfg["input_size"][-1]
    logits = theirs(pictures(size)).detach()

    model = build(checkpoint=file, backbone=backbone)

    assert model.spec.preprocessing.image_size == size
    expected = logits[:, 0] if classes == 1 else logits[:, 1] - logits[:, 0]
    torch.testing.assert_close(margins(model, pictures(size)), expected, atol=1e-4, rtol=1e-4)


def test_timm_state_dict_needs_its_backbone_and_a_detectors_head(resolve, file):
    torch.save(timm.create_model("test_resnet").state_dict(), file)
    with pytest.raises(InputError, match=r"set `model\.backbone`"):
        resolve(checkpoint=file)
    with pytest.raises(InputError, match="1000 outputs"):
        resolve(checkpoint=file, backbone="test_resnet")


def test_plain_checkpoint_may_be_trained_further_as_core(resolve, file):
    torch.save(timm.create_model("test_resnet", num_classes=2).state_dict(), file)
    assert resolve(checkpoint=file, backbone="test_resnet", detector="core").needs.views == 2


@pytest.mark.parametrize("name", ["", "model.safetensors"])
def test_exported_model_keeps_its_mask_and_settings(resolve, build, tmp_path, name):
    block = {"detector": "core", "backbone": "test_resnet", "image_size": 24, "neck": 8}
    model = build(**block, core={"consistency": 3})
    model.mask[2] = 0
    spec = model.spec.dump()
    save_file(model.state_dict(), tmp_path / "model.safetensors", {"spec": json.dumps(spec)})
    (tmp_path / "model.json").write_text(json.dumps({"spec": spec}))

    resolved = resolve(checkpoint=tmp_path / name)
    alone = shutil.move(resolved.start.file, tmp_path / "digest.safetensors")
    (tmp_path / "model.json").unlink()
    again = initial_model(resolved.spec, Start("checkpoint", alone))

    assert resolved.spec == model.spec
    assert again.mask.tolist() == [1, 1, 0, 1, 1, 1, 1, 1]
    assert torch.equal(margins(again, pictures(24)), margins(model, pictures(24)))


def test_files_that_are_not_plain_weights_are_refused(resolve, file):
    with pytest.raises(InputError, match="there is no file"):
        resolve(checkpoint=file)
    for write in [
        lambda: torch.save(torch.nn.Linear(2, 2), file),
        lambda: torch.save(torch.ones(2), file),
        lambda: file.write_text("<html>Sign in to download</html>"),
        lambda: file.write_bytes(b""),
    ]:
        write()
        with pytest.raises(InputError, match="damaged, or holds more than tensors"):
            resolve(checkpoint=file)


@pytest.mark.parametrize("form", ["timm", "averaged model", "wrapped", "parameters", "torch_ema"])
def test_averaged_weights_are_read_as_libraries_save_them(tmp_path, form):
    from fairsweep.models.weights import read_saved

    plain, mean = (timm.create_model("test_resnet", num_classes=2) for _ in range(2))
    forms = {
        "timm": {"state_dict_ema": mean.state_dict()},
        "averaged model": {"model_ema": torch.optim.swa_utils.AveragedModel(mean).state_dict()},
        "wrapped": {"ema": {"module": mean.state_dict(), "updates": 7}},
        "parameters": {"ema_model": {name: p.data for name, p in mean.named_parameters()}},
        "torch_ema": {"ema": {"decay": 0.9, "shadow_params": [p.data for p in mean.parameters()]}},
    }
    file = tmp_path / "saved.pth"
    torch.save({"epoch": 3, "model": plain.state_dict(), **forms[form]}, file)
    for ema, model in ((True, mean), (False, plain)):
        torch.testing.assert_close(read_saved(file, key="", ema=ema)[0], dict(model.state_dict()))
    torch.save({"model": plain.state_dict(), "ema": {"other": torch.ones(1)}}, file)
    with pytest.raises(InputError, match=r"model\.ema: false"):
        read_saved(file, key="", ema=True)
