"""Options that take a few numbers, however they are separated."""

import re
from typing import Any

import click

NUMBER = re.compile(r"-?[\d.]+,?")


class Numbers(click.ParamType):  # type: ignore[type-arg]  # Generic only in the newest click.
    """An option type for a few numbers, separated by commas, spaces or `x`."""

    name = "numbers"

    def __init__(self, kind: type[int] | type[float]) -> None:
        self._kind = kind

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> list[float]:
        try:
            return [self._kind(each) for each in re.split(r"[\s,xX]+", value.strip("[]() ,"))]
        except ValueError:
            example = "224 or 192x256" if self._kind is int else "0.5 or 0.485,0.456,0.406"
            self.fail(f"{value!r} is not like {example}", param, ctx)


class CommandWithNumbers(click.Command):
    """A command that also takes `--mean 0.5 0.5 0.5`; click has no option of varying length."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = {
            flag for each in self.params if isinstance(each.type, Numbers) for flag in each.opts
        }
        joined: list[str] = []
        for argument in args:
            if len(joined) > 1 and joined[-2] in flags and NUMBER.fullmatch(argument):
                joined[-1] += f" {argument}"
            else:
                joined.append(argument)
        return super().parse_args(ctx, joined)
