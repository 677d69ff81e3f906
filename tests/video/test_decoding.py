from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from fairsweep.data.images import UnreadableImage
from fairsweep.video.decoding import Clip
from tests.video.clips import difference, write_video


def drifting(count):
    texture = np.random.default_rng(0).integers(0, 255, (12, 40, 3), np.uint8)
    wide = cv2.resize(texture, (96 + 2 * count, 64), interpolation=cv2.INTER_CUBIC)
    return [wide[:, 2 * n : 2 * n + 96] for n in range(count)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mov", "libx264", {"g": "12"}),
        ("a.mp4", "libx264", {"x264-params": "keyint=12:open-gop=1:b-adapt=0:scenecut=0"}),
        ("a.mp4", "libx264", {"x264-params": "keyint=12:intra-refresh=1"}),
        ("a.mkv", "libx264", {"g": "12"}),
        ("a.avi", "libx264", {}),
        ("a.mts", "libx264", {"g": "12"}),
        ("a.mp4", "libx265", {"x265-params": "keyint=12:log-level=none"}),
        ("a.webm", "libvpx-vp9", {"g": "12"}),
        ("a.mp4", "mpeg4", {"bf": "2"}),
        ("a.avi", "mpeg4", {"bf": "2"}),
    ],
)
def test_skipping_gives_the_pixels_of_a_full_decode(tmp_path, name, codec, options):
    file = write_video(tmp_path / name, drifting(90), codec=codec, options=options)
    with av.open(file) as container:
        every = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    clip = Clip(str(file))
    assert clip.length == len(every) == 90
    assert clip.evenly_spaced(4) == [0, 29, 59, 89]
    for count in (1, 3, 5, 9, 32, 200):
        found = dict(clip.read(clip.evenly_spaced(count)))
        assert len(found) == min(count, 90)
        assert all(np.array_equal(pixels, every[number]) for number, pixels in found.items())
    assert clip.fault is None


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_phone_video_is_turned_upright(tmp_path, degrees, is_mirrored):
    upright = drifting(1)[0]
    # A player turns the stored picture anticlockwise, and then mirrors it.
    stored = np.rot90(upright[:, ::-1] if is_mirrored else upright, -degrees // 90)
    file = write_video(
        tmp_path / "a.mp4",
        [stored] * 2,
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored),
    )
    ((_, found),) = Clip(str(file)).read([0])
    assert found.shape == upright.shape
    assert difference(found, upright) < 6
    if not is_mirrored:
        player = cv2.VideoCapture(str(file))
        player.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        assert difference(found, player.read()[1][..., ::-1]) < 3


def test_wide_pixels_become_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    file = write_video(tmp_path / "a.mp4", drifting(2), prepare=widen)
    assert next(Clip(str(file)).read([0]))[1].shape == (64, 144, 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_off_file_gives_what_it_has_and_says_so(tmp_path, name):
    header_first = {"movflags": "faststart"} if name == "a.mp4" else {}
    file = write_video(tmp_path / name, drifting(90), options={"g": "5"}, container=header_first)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    clip = Clip(str(file))
    assert 30 < clip.length < 80
    assert len(list(clip.read(clip.evenly_spaced(8)))) == 8
    assert "cut off after" in clip.fault
    assert "of 3.6 seconds" in clip.fault


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_longer_sound_and_a_title_in_another_encoding_are_no_fault(tmp_path, name):
    with av.open(tmp_path / name, "w") as output:
        output.metadata["title"] = "cafX!"
        video = output.add_stream("libx264", rate=25, width=96, height=64)
        sound = output.add_stream("aac", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        for pixels in drifting(25):
            output.mux(video.encode(av.VideoFrame.from_ndarray(pixels.copy(), format="rgb24")))
        output.mux([*video.encode(None), *sound.encode(silence), *sound.encode(None)])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"cafX!", b"caf\xe9!"))
    clip = Clip(str(tmp_path / name))
    assert (clip.length, len(list(clip.read([0, 24]))), clip.fault) == (25, 2, None)


def test_frames_that_were_trimmed_away_are_not_counted(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", drifting(40))
    with av.open(whole) as source, av.open(tmp_path / "a.mp4", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            shift = int(Fraction(10, 25) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            output.mux(packet)
    clip = Clip(str(tmp_path / "a.mp4"))
    assert np.array_equal(dict(clip.read([0]))[0], dict(Clip(str(whole)).read([10]))[10])
    assert (clip.length, clip.fault) == (30, None)


def test_what_is_no_video_is_unreadable(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", drifting(30)).read_bytes()
    playlist = b"ffconcat version 1.0\nfile whole.mp4\n"
    for content in (b"", b"<html>Not found</html>", whole[: len(whole) // 2], playlist):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(UnreadableImage, match="cut off, damaged or no video"):
            Clip(str(tmp_path / "a.mp4"))
