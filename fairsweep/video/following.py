"""Following one face through a clip, by where it is and how large."""

import itertools
import math
from collections.abc import Sequence

from fairsweep.video.detector import Face

# Where several people appear, a face that is this far from a person's last is someone else's.
FURTHEST = 2.5


def follow(frames: Sequence[Sequence[Face]]) -> list[int | None]:
    """Return the main person's place among each frame's faces, or None where they are not seen.

    The people are those of the fullest frame, traced from there to both ends. The main one has
    the largest sum of sizes, so a passer-by close to the camera does not take over.
    """
    if max(map(len, frames), default=0) <= 1:
        return [0 if faces else None for faces in frames]
    start = max(range(len(frames)), key=lambda number: len(frames[number]))
    people: list[dict[int, int]] = [{} for _ in frames[start]]
    for numbers in (range(start, len(frames)), range(start, -1, -1)):
        last = list(frames[start])
        for number in numbers:
            for person, place in _matches(last, frames[number]).items():
                people[person][number], last[person] = place, frames[number][place]
    main = max(people, key=lambda seen: sum(frames[n][place].side for n, place in seen.items()))
    return [main.get(number) for number in range(len(frames))]


def _matches(people: Sequence[Face], faces: Sequence[Face]) -> dict[int, int]:
    pairs = itertools.product(enumerate(people), enumerate(faces))
    matches: dict[int, int] = {}
    for distance, person, place in sorted((_distance(a, b), p, f) for (p, a), (f, b) in pairs):
        if distance <= FURTHEST and person not in matches and place not in matches.values():
            matches[person] = place
    return matches


def _distance(before: Face, now: Face) -> float:
    """One face's width of movement counts as much as a doubled size."""
    moved = math.hypot(now.x - before.x, now.y - before.y) / max(now.side, before.side)
    return moved + abs(math.log2(now.side / before.side))
