"""Making videos."""

import av
import cv2
import numpy as np

GREY = 110


def scene(*faces, width=320, height=240):
    """Return a grey picture with each (pixels, left, top, side) pasted in."""
    picture = np.full((height, width, 3), GREY, np.uint8)
    for pixels, left, top, side in faces:
        picture[top : top + side, left : left + side] = cv2.resize(pixels, (side, side))
    return picture


def write_video(file, frames, *, codec="libx264", options=None, container=None, prepare=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(file, "w", container_options=container or {}) as output:
        stream = output.add_stream(codec, rate=25, options=options or {})
        for number, pixels in enumerate(frames):
            if not number:
                stream.cctx.height, stream.cctx.width, _ = pixels.shape
                if prepare:
                    prepare(stream)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file


def difference(one, other):
    """Return the mean difference of two pictures, at a size that forgives a shift."""
    small = [cv2.resize(p, (8, 8), interpolation=cv2.INTER_AREA).astype(int) for p in (one, other)]
    return np.abs(small[0] - small[1]).mean()
