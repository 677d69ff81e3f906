import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fairsweep
from fairsweep import InputError
from fairsweep.api import data
from fairsweep.data.images import read_image
from fairsweep.video.cutting import square
from fairsweep.video.detector import Face
from fairsweep.video.faces import read_faces
from fairsweep.video.following import follow
from fairsweep.video.settings import Crop
from tests.video.clips import difference, scene, write_video


@pytest.fixture(scope="module")
def awkward(tmp_path_factory, people):
    folder = tmp_path_factory.mktemp("awkward")
    one, other = people[1]["real"], people[2]["real"]
    walk = [scene((one, 40 + 4 * n, 60, 100)) for n in range(12)]
    write_video(folder / "real/plain.mp4", walk)
    write_video(
        folder / "real/phone.mov",
        [np.rot90(frame) for frame in walk],
        prepare=lambda stream: stream.set_display_rotation(-90),
    )
    write_video(folder / "real/leaves.mp4", walk[:6] + [scene()] * 6)
    write_video(folder / "fake/empty.mp4", [scene()] * 12)
    # The other person is the larger in the last frame only, and alone in the first.
    pair = [
        scene(*[(one, 20, 60, 100)] * (n > 0), (other, 185, 50, 120 if n == 11 else 60))
        for n in range(12)
    ]
    write_video(folder / "fake/two.mp4", pair)
    (folder / "fake/cut.mp4").write_bytes((folder / "real/plain.mp4").read_bytes()[:2000])
    Image.fromarray(scene((one, 900, 300, 300), width=1600, height=1200)).save(
        folder / "fake/p.jpg"
    )
    (folder / "groups.csv").write_text("path,sex\nreal/leaves.mp4,female\nreal/plain.mp4,male\n")
    return folder


def test_awkward_files_are_handled_or_named(awkward, face_model, cli, tmp_path):
    options = ("--frames", 4, "--size", 64, "--face-model", face_model, "--column", "gender=sex")
    done = cli("data", "extract", awkward, awkward / "groups.csv", "--out", tmp_path, *options)
    assert done.returncode == 1, done.stderr
    for what, name in [("Unreadable", "cut.mp4"), ("no face was", "empty"), ("several", "two.mp4")]:
        assert any(what in line and name in line for line in done.stderr.splitlines())
    assert "Finding faces: 0/7" in done.stderr
    assert "WARN" not in done.stderr
    printed = [line.split() for line in done.stdout.splitlines()]
    for line in ("label real 12 2", "label fake 9 5", "gender female 4 2", "gender male 4 0"):
        assert line.split() in [words[:4] for words in printed]
    sources = pd.read_csv(tmp_path / "sources.csv")
    counts = sources[["frames", "frames_without_face", "faces"]].to_numpy().tolist()
    assert dict(zip(map(os.path.basename, sources["path"]), counts, strict=True)) == {
        "cut.mp4": [0, 0, 0],
        "empty.mp4": [4, 4, 0],
        "p.jpg": [1, 0, 1],
        "two.mp4": [4, 1, 2],
        "leaves.mp4": [4, 2, 1],
        "phone.mov": [4, 0, 1],
        "plain.mp4": [4, 0, 1],
    }
    rows = pd.read_csv(tmp_path / "manifest.csv")
    assert rows.groupby("video")["frame"].agg(list)["fake/two"] == [3, 7, 11]
    crops = [read_image(tmp_path / path) for path in rows["path"]]
    assert {crop.shape for crop in crops} == {(64, 64, 3)}
    assert max(difference(crop, crops[-1]) for crop in crops) < 12  # all show one upright person
    found = data.check(data.describe(tmp_path / "manifest.csv"), workspace=tmp_path / "workspace")
    assert len(found.table) == 14
    assert not found.image_faults


def test_it_resumes_and_keeps_the_users_files(awkward, face_model, tmp_path):
    videos = shutil.copytree(awkward / "real", tmp_path / "real")
    out, totals = videos / "out", []

    def extract(stop_after=None, **options):
        def progress(done, total):
            totals.extend([total] * (done == 0))
            if done == stop_after:
                raise KeyboardInterrupt

        options = {"frames": 2, "face_model": face_model, "progress": progress} | options
        return fairsweep.extract(videos, out, **options)

    with pytest.raises(KeyboardInterrupt):
        extract(stop_after=1)
    manifest = extract().manifest.read_bytes()
    assert extract().manifest.read_bytes() == manifest
    (out / "crops/plain.mp4/000000.png").unlink()
    assert extract().manifest.read_bytes() == manifest
    shutil.copy(videos / "leaves.mp4", videos / "plain.mp4")
    assert extract().rows == 4
    assert totals == [3, 2, 1, 1]
    assert len(list(out.rglob("*.png"))) == 4
    with pytest.raises(InputError, match="other settings: size 256"):
        extract(size=128)
    for name in ("crops/plain.mp4/000000.png", "manifest.csv"):
        (out / name).write_text("mine")
        os.utime(videos / "plain.mp4")
        with pytest.raises(InputError, match=f"{name}: fairsweep would overwrite"):
            extract()
        assert (out / name).read_text() == "mine"


def test_mistakes_are_refused(awkward, face_model, tmp_path):
    shutil.copy(awkward / "real/plain.mp4", tmp_path)
    for inputs, options, message in [
        (awkward, {"frames": 0}, "--frames: this cannot be 0"),
        (awkward, {"face_model": awkward / "groups.csv"}, "cannot run this as a YuNet"),
        (awkward, {"face_model": tmp_path / "absent.onnx"}, "no such file"),
        (awkward, {"videos": ["test.json"]}, "SPLIT=FILE"),
        ([awkward, tmp_path / "plain.mp4"], {}, "plain.mp4: 1 of 8 files have no label"),
        (awkward / "fake/empty.mp4", {}, "no face was found"),
    ]:
        with pytest.raises(InputError, match=message):
            fairsweep.extract(inputs, tmp_path / "out", **{"face_model": face_model} | options)


def test_faces_come_with_labels_without_any_model(awkward, face_model, tmp_path):
    inputs = [awkward / "fake/p.jpg", awkward / "real/plain.mp4"]
    table = read_faces(inputs, tmp_path, crop=Crop(frames=2), face_model=face_model).table
    assert table["label"].tolist() == [1, 0, 0]
    assert table["source"].tolist() == [str(inputs[n]) for n in (0, 1, 1)]
    assert all(read_image(path).shape == (256, 256, 3) for path in table["path"])
    assert json.loads((tmp_path / "crop.json").read_text())["margin"] == 1.3


@pytest.mark.parametrize(("side", "width", "height"), [(1000, 1080, 1400), (60, 1920, 1080)])
def test_close_ups_and_distant_faces_are_found(people, face_model, tmp_path, side, width, height):
    for number, person in enumerate(people):
        picture = scene((person["real"], 40, 40, side), width=width, height=height)
        Image.fromarray(picture).save(tmp_path / f"{number}.jpg")
    done = fairsweep.extract(tmp_path, tmp_path / "out", face_model=face_model)
    assert pd.read_csv(done.sources)["faces"].tolist() == [1] * len(people)


def test_the_square_has_the_margin_and_moves_inside_the_picture():
    pixels = np.random.default_rng(0).integers(0, 255, (100, 200, 3), np.uint8)
    crop = Crop(size=60, margin=1.5)
    assert np.array_equal(square(pixels, Face(100, 50, 40), crop), pixels[20:80, 70:130])
    assert np.array_equal(square(pixels, Face(195, 5, 40), crop), pixels[:60, 140:])


def test_a_face_is_followed_through_a_jump_and_past_others():
    main, moved, far = Face(100, 100, 80), Face(130, 100, 70), Face(500, 100, 60)
    assert follow([[main], [], [far]]) == [0, None, 0]
    assert follow([[far], [main, far], [far, moved], [moved], []]) == [None, 0, 1, 0, None]


@pytest.mark.parametrize("name", ["{video:03}/{frame}.jpg", "clip{video}_{frame}.jpg"])
def test_whole_frames_of_one_video_stay_together(people, face_model, tmp_path, name):
    for video, frame in np.ndindex(8, 3):
        label = ("real", "fake")[video % 2]
        file = tmp_path / "set" / label / name.format(video=video, frame=frame)
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scene((people[video][label], 40 + 9 * frame, 60, 100))).save(file)

    def split(extracting=None, **settings):
        options = {"size": 32, "face_model": face_model, "columns": extracting, "address": "inline"}
        done = fairsweep.extract(tmp_path / "set", tmp_path / "out", **options)
        dataset = data.describe(done.manifest, **settings)
        data.split(dataset, tmp_path / "s.csv", val=0.25, test=0.25, images=False, overwrite=True)
        rows = pd.read_csv(tmp_path / "s.csv")
        return rows.groupby(rows["source"].str[:-6])["split"].nunique().tolist()

    if "/" in name:
        assert split() == [1] * 8
    else:
        with pytest.raises(InputError, match="may be frames of one video"):
            split()
        assert split(columns={"video": "prefix"}) == [1] * 8
    assert max(split({"video": "none"})) > 1


def test_earlier_crops_among_the_inputs_are_not_cut_again(awkward, face_model, tmp_path):
    (tmp_path / "real").mkdir()
    shutil.copy(awkward / "real/plain.mp4", tmp_path / "real")
    for size in (64, 96):
        options = {"frames": 2, "size": size, "face_model": face_model, "address": "inline"}
        assert fairsweep.extract(tmp_path, tmp_path / f"at{size}", **options).rows == 2


def test_without_a_face_detector_large_crops_have_a_way_in(tmp_path, monkeypatch):
    def unreachable(file):
        raise InputError("cannot fetch it.", "Download it.")

    monkeypatch.setattr("fairsweep.video.detector.read_face_model", unreachable)
    Image.new("RGB", (600, 600)).save(file := tmp_path / "a.png")
    with pytest.raises(InputError, match="--images crops"):
        read_faces([file], tmp_path / "out", crop=Crop(face_model="0"))
    faces = read_faces([file], tmp_path / "out", crop=Crop(face_model="0"), images="crops")
    assert faces.crops["file"].tolist() == [str(file)]


def test_a_namesake_never_replaces_another_files_crops(awkward, face_model, tmp_path):
    for name, source in (("a", "real/plain.mp4"), ("b", "fake/two.mp4")):
        (tmp_path / name).mkdir()
        shutil.copy(awkward / source, tmp_path / name / "clip.mp4")
    options = {"out": tmp_path / "out", "frames": 2, "size": 32, "face_model": face_model}
    fairsweep.extract(tmp_path / "a", **options)
    with pytest.raises(InputError, match=r"would replace those of .*a/clip\.mp4"):
        fairsweep.extract(tmp_path / "b", **options)
