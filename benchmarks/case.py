"""What a benchmark case is."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple


class Case(NamedTuple):
    """`prepare(contender)` returns a job to time, and a judge of its result's quality."""

    group: str
    name: str
    contenders: list[str]  # skrbf first
    prepare: Callable
    rivals: tuple[str, ...] = ()  # whom the speed-up is against, if not the fastest peer
    part: str = ""  # if given, qualities are losses, and each part is also summarised apart


def case(group, name, peers, prepare, *args, rivals=(), part="", **kwargs):
    return Case(group, name, ["skrbf", *peers], partial(prepare, *args, **kwargs), rivals, part)


def no_quality(result):
    return ""
