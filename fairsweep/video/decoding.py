"""Reading evenly spaced frames of a video, with as little decoding as its format allows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from fairsweep.data.images import MOST_PIXELS, Pixels, UnreadableImage

# A playlist under a video's name would otherwise be followed, to other files or hosts.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,asf",
    "protocol_whitelist": "file",
}
_TIMED_FORMATS = ("mov", "matroska")  # these give each packet the time of its frame
SECONDS_OF_SLACK = 0.25


class _Packet(NamedTuple):
    time: int
    is_key: bool
    is_shown: bool


class Clip:
    """A video file, indexed without decoding it.

    Attributes
    ----------
    length : int
        The number of frames that the file holds.
    fault : str or None
        What is wrong with a file of which some frames can be read.
    """

    def __init__(self, file: str) -> None:
        self._file = str(Path(file).absolute())
        self.fault: str | None = None
        if not Path(file).is_file():
            raise UnreadableImage(file, "there is no such file")
        try:
            with self._open() as container:
                self._index(container)
        except av.FFmpegError as error:
            reason = f"it is cut off, damaged or no video ({error.strerror})"
            raise UnreadableImage(file, reason) from None

    def evenly_spaced(self, count: int) -> list[int]:
        """Return frame numbers from the first to the last; all of them if there are too few."""
        return np.linspace(0, self.length - 1, min(count, self.length)).astype(int).tolist()

    def read(self, numbers: list[int]) -> Iterator[tuple[int, Pixels]]:
        """Yield those of the frames that can be decoded, as upright RGB with square pixels."""
        times = sorted(packet.time for packet in self._packets if packet.is_shown)
        wanted = {times[number]: number for number in numbers}
        # Some streams mark key frames that cannot be started from; the second pass skips nothing.
        for skips in (True, False) if self._is_timed else (False,):
            if not wanted:
                return
            with self._open() as container:
                stream = self._stream(container)
                for count, frame in enumerate(self._decoded(container, set(wanted), skips)):
                    time = frame.pts if self._is_timed else count
                    if time in wanted and not frame.is_corrupt:
                        yield wanted.pop(time), _upright(frame, stream.sample_aspect_ratio)
        if wanted and not self.fault:
            self.fault = f"it is damaged: {len(wanted)} of {len(numbers)} frames cannot be decoded"

    def _open(self) -> Any:
        return av.open(self._file, container_options=_OPTIONS)

    def _stream(self, container: Any) -> Any:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise UnreadableImage(self._file, "it has no video stream that can be decoded")
        if stream.codec_context.width * stream.codec_context.height > MOST_PIXELS:
            raise UnreadableImage(self._file, f"its frames have more than {MOST_PIXELS:,} pixels")
        return stream

    def _demuxed(self, container: Any) -> Iterator[Any]:
        try:
            for packet in container.demux(self._stream(container)):
                if packet.size and not packet.is_corrupt:
                    yield packet
                elif packet.size:
                    self.fault = self.fault or "it is cut off or damaged"
        except av.FFmpegError:
            self.fault = self.fault or "it is cut off or damaged"

    def _index(self, container: Any) -> None:
        stream, packets, end = self._stream(container), [], 0
        for packet in self._demuxed(container):
            packets.append(_Packet(packet.pts, packet.is_keyframe, not packet.is_discard))
            end = max(end, (packet.pts or packet.dts or 0) + (packet.duration or 0))
        times = {packet.time for packet in packets} - {None}
        is_listed = container.format.name.startswith(_TIMED_FORMATS)
        self._is_timed = is_listed and len(times) == len(packets)
        if not self._is_timed:
            packets = [_Packet(n, False, True) for n in range(sum(p.is_shown for p in packets))]
        self._packets, self.length = packets, sum(packet.is_shown for packet in packets)
        if not self.length:
            raise UnreadableImage(self._file, "it holds no frame")
        seconds, stated = float(end * stream.time_base), _stated_seconds(container, stream)
        if seconds < stated - SECONDS_OF_SLACK:
            self.fault = f"it is cut off after {seconds:.1f} of {stated:.1f} seconds"

    def _decoded(self, container: Any, wanted: set[int], skips: bool) -> Iterator[Any]:
        codec = self._stream(container).codec_context
        codec.thread_count = 1  # callers give each core a video of its own
        needed = self._needed(wanted) if skips else None
        is_running = False
        for position, packet in enumerate(self._demuxed(container)):
            if needed is None or needed[position]:
                # Only in H.264 is it certain that no frame is built on a non-reference one.
                if skips and codec.name == "h264":
                    codec.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
                yield from _frames(codec, packet)
                is_running = True
            elif is_running:
                yield from _frames(codec, None)
                codec.flush_buffers()
                is_running = False
        yield from _frames(codec, None)

    def _needed(self, wanted: set[int]) -> np.ndarray:
        """Mark the packets that lead from a key frame to a wanted frame."""
        needed = np.zeros(len(self._packets), bool)
        keys: list[int] = []
        for position, packet in enumerate(self._packets):
            if packet.is_key:
                keys.append(position)
            if packet.time in wanted:
                # A frame that is shown before its key frame also needs the one before that.
                starts = (key for key in reversed(keys) if self._packets[key].time <= packet.time)
                needed[next(starts, 0) : position + 1] = True
        return needed


def _frames(codec: Any, packet: Any) -> list[Any]:
    try:
        return codec.decode(packet)
    except av.FFmpegError:  # `read` tells of the wanted frames that never come
        return []


def _stated_seconds(container: Any, stream: Any) -> float:
    """Return how long the header says that the pictures last. The sound may last longer."""
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    ticks = {"avi": stream.frames, "mov": stream.duration}.get(container.format.name[:3])
    return float((ticks or 0) * stream.time_base)


def _upright(frame: Any, pixel_shape: Any) -> Pixels:
    pixels = frame.to_ndarray(format="rgb24", threads=1)
    if pixel_shape and 1 / 4 <= pixel_shape <= 4 and pixel_shape != 1:
        size = (round(frame.width * pixel_shape), frame.height)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    # It shows the pixel (x, y) at (ax + cy, bx + dy). An angle alone would miss mirrored videos.
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = cv2.transpose(pixels), c, b
    if a < 0:
        pixels = cv2.flip(pixels, 1)
    return cv2.flip(pixels, 0) if d < 0 else pixels
