import socket

import huggingface_hub.constants
import pytest
import timm
import torch
from safetensors.torch import save_file

from fairsweep.errors import InputError
from fairsweep.models.build import initial_model
from fairsweep.models.spec import Start

TINY = {"backbone": "test_resnet", "image_size": 32}


@pytest.mark.parametrize(
    ("block", "key", "words"),
    [
        ({"backbone": "resnot18"}, "backbone", "'resnet18'"),
        ({"backbone": "hf-hub:timm/resnet18.a1_in1k"}, "backbone", "unknown backbone"),
        ({"backbone": "resnet18.a1"}, "backbone", "resnet18.a1_in1k"),
        ({"detector": "f3nett"}, "detector", "'f3net'"),
        ({"detector": "ffd", "backbone": "resnet18"}, "backbone", "legacy_xception"),
        ({"detector": "capsule", "backbone": "resnet18"}, "backbone", "vgg19"),
        ({"detector": "capsule", "neck": 64}, "neck", "no place for a neck"),
        ({"detector": "pg_fdd"}, "detector", "train.method: pg_fdd"),
        ({"detector": "srm", "architecture": "pg_fdd"}, "detector", "cannot train srm"),
        ({"cor": {"consistency": 1}}, "cor", "Did you mean 'core'"),
        ({"core": {"consistensy": 1}}, "core.consistensy", "'consistency'"),
        ({"backbone": "crossvit_9_240", "neck": 8}, "backbone", "several branches"),
        ({"backbone": "test_convnext", "image_size": 16}, "image_size", "cannot take 16 px"),
        ({"freeze": "all", "neck": 8}, "neck", "frozen"),
        ({"freeze": "all", "detector": "core"}, "freeze", "all_but_norms"),
        ({"freeze": "all_but_norms", "architecture": "fair_adapter"}, "freeze", "always"),
        ({**TINY, "pretrained": "absent.pth"}, "pretrained", "there is no file"),
        ({"backbone": "resnet200", "pretrained": True}, "pretrained", "no weights"),
    ],
)
def test_mistakes_name_their_key(resolve, block, key, words):
    with pytest.raises(InputError) as raised:
        resolve(**block)
    assert raised.value.key == f"model.{key}"
    assert words in str(raised.value)


def test_only_the_chosen_detectors_block_enters_the_spec(resolve):
    assert resolve(**TINY, detector="core", srm={"margin": 0}).spec.options == {"consistency": 1}
    assert resolve(**TINY, core={"consistency": 2}).spec == resolve(**TINY).spec


def test_defaults_follow_the_detector_and_the_backbone(resolve):
    ffd = resolve(detector="ffd").spec
    assert (ffd.backbone, ffd.preprocessing.image_size) == ("legacy_xception", 224)
    assert ffd == resolve(detector="ffd", backbone="xception").spec
    assert resolve(backbone="test_vit").spec.preprocessing.image_size == 160


@pytest.mark.parametrize(
    ("backbone", "channels", "side", "has_map"),
    [
        ("test_resnet", 96, 2, True),
        ("test_convnext", 64, 2, True),
        ("test_efficientnet", 256, 2, True),
        ("test_mambaout", 256, 2, False),
        ("mobilenetv3_small_050", 1024, 2, False),
        ("swin_tiny_patch4_window7_224", 768, 2, True),
        ("test_vit", 64, 4, False),
        ("deit_tiny_distilled_patch16_224", 192, 4, False),
        ("vgg11", 4096, 2, False),
        ("legacy_xception", 2048, 2, True),
    ],
)
@pytest.mark.parametrize("neck", [None, 8])
def test_families_give_features_and_maps(resolve, backbone, channels, side, has_map, neck):
    resolved = resolve(backbone=backbone, image_size=64, neck=neck)
    with torch.device("meta"):
        output = initial_model(resolved.spec, None)(torch.zeros(3, 3, 64, 64))
    assert resolved.channels == (neck or channels)
    assert output.features.shape == (3, resolved.channels)
    if neck or has_map:
        assert output.map.shape == (3, resolved.channels, side, side)
    else:
        assert output.map is None


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache, and a network that refuses and counts every attempt."""
    attempts = []

    def refuse(*address, **options):
        attempts.append(address)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    return attempts


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_cached_weights_are_loaded_without_a_request(build, hub_cache, tmp_path, name):
    repository = tmp_path / "models--timm--test_resnet.r160_in1k"
    for folder in ("refs", f"snapshots/{'a' * 40}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("a" * 40)
    weights = timm.create_model("test_resnet").state_dict()
    save = save_file if name.endswith("safetensors") else torch.save
    save(weights, repository / "snapshots" / ("a" * 40) / name)

    trunk = build(**TINY, pretrained=True).trunk

    assert all(torch.equal(value, weights[key]) for key, value in trunk.state_dict().items())
    assert not hub_cache


def test_weights_kept_at_a_url_in_the_first_xception_format(resolve, build, hub_cache, tmp_path):
    block = {"backbone": "legacy_xception", "image_size": 16}
    with pytest.raises(InputError, match=r"set `model\.pretrained` to the file"):
        resolve(**block, pretrained=True)
    hub_cache.clear()
    weights = timm.create_model("legacy_xception").state_dict()
    old = {k: v.squeeze() if "pointwise" in k else v for k, v in weights.items() if v.ndim}
    file = tmp_path / "hub/checkpoints/xception-43020ad28.pth"
    torch.save(old, file)
    for pretrained in (True, file):
        loaded = build(**block, pretrained=pretrained).trunk.conv4.pointwise.weight
        assert torch.equal(loaded, weights["conv4.pointwise.weight"])
    assert not hub_cache
    file.unlink()


def test_weights_that_cannot_be_had_are_an_error(resolve, hub_cache, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"(?s)cannot fetch.*`model.pretrained` to the file"):
        resolve(**TINY, pretrained=True)


@pytest.mark.parametrize("classes", [0, 10])
@pytest.mark.parametrize(
    ("key", "value"),
    [("layer2.0.conv1.weight", None), ("layer4.1.conv1.weight", 1), ("bn1.bias", 1)],
)
def test_a_local_file_must_fit(resolve, tmp_path, classes, key, value):
    file = tmp_path / "weights.safetensors"
    weights = timm.create_model("test_resnet", num_classes=classes).state_dict()
    save_file(weights, file)
    assert resolve(**TINY, pretrained=file).start == ("pretrained", file)
    weights.pop(key, None)
    save_file(weights | ({key: torch.ones(value)} if value else {}), file)
    with pytest.raises(InputError, match=key):
        resolve(**TINY, pretrained=file)


def test_a_vits_weights_are_fitted_to_another_image_size(build, tmp_path):
    weights = timm.create_model("test_vit").state_dict()
    save_file(weights, file := tmp_path / "weights.safetensors")
    trunk = build(backbone="test_vit", pretrained=file, image_size=32, freeze="all").trunk
    assert trunk.pos_embed.shape == (1, 1 + 2 * 2, 64)
    assert torch.equal(trunk.blocks[0].mlp.fc1.weight, weights["blocks.0.mlp.fc1.weight"])


def test_capsule_takes_the_front_of_a_pretrained_vgg(resolve, tmp_path):
    with torch.device("meta"):
        shapes = timm.create_model("vgg11_bn").features.state_dict()
    weights = {f"features.{key}": torch.rand(value.shape) for key, value in shapes.items()}
    save_file(weights, file := tmp_path / "weights.safetensors")
    spec = resolve(detector="capsule", backbone="vgg11_bn").spec
    front = initial_model(spec, Start("pretrained", file)).trunk
    assert len(front) == 15
    assert torch.equal(front[11].weight, weights["features.11.weight"])
