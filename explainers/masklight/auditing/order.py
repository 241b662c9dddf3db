"""The seeded order of an audit's images, and the blocks within which they swap backgrounds."""

import hashlib
import itertools
import zlib
from collections import defaultdict
from dataclasses import replace

from masklight.auditing.sources import Item

FAITHFULNESS_SAMPLE = 200
DONORS = 10  # backgrounds for each vehicle


def sample(items: list[Item], seed: int, limit: int | None) -> list[Item]:
    """Classes take turns, so that the first N are a sample across them, and a part of any larger sample.

    Two turns make a pair of each class, and `DONORS` pairs a block.
    """

    def rank(name: str) -> tuple[bytes, str]:
        return hashlib.sha256(f"{seed}/{name}".encode()).digest(), name

    by_label = defaultdict(list)
    for item in sorted(items, key=lambda item: rank(item.name)):
        by_label[item.label].append(item)
    pairs = [(start, label) for label, members in by_label.items() for start in range(0, len(members), 2)]
    # With many classes, each meets other ones in each turn.
    pairs.sort(key=lambda pair: (pair[0], rank(f"{pair[0]}/{pair[1]}")))
    places = {
        item.name: (number // DONORS, 2 * number + half)
        for number, (start, label) in enumerate(pairs)
        for half, item in enumerate(by_label[label][start : start + 2])
    }
    turns = itertools.zip_longest(*(by_label[label] for label in sorted(by_label)))
    chosen = [item for turn in turns for item in turn if item][:limit]
    return [
        replace(item, in_sample=index < FAITHFULNESS_SAMPLE, place=places[item.name])
        for index, item in enumerate(chosen)
    ]


def blocks_of(items: list[Item]) -> list[list[Item]]:
    """In each, the two of a pair stand side by side."""
    ordered = sorted(items, key=lambda item: item.place)
    return [list(block) for _, block in itertools.groupby(ordered, lambda item: item.place[0])]


def seed_of(item: Item, seed: int) -> int:
    """One for each image, or all would share one pattern of noise."""
    return zlib.crc32(f"{seed}/{item.name}".encode())
