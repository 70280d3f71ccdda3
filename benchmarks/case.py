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


def case(group, name, peers, prepare, *args, rivals=(), **kwargs):
    return Case(group, name, ["skrbf", *peers], partial(prepare, *args, **kwargs), rivals)


def no_quality(result):
    return ""
