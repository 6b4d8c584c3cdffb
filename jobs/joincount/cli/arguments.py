"""Actions for argparse that never let a repeated flag silently replace the earlier one."""

import argparse
from typing import Any


class Once(argparse.Action):
    """Stores a value. The flag may be repeated only with the same one."""

    is_given = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        flag: str | None = None,
    ) -> None:
        if self.is_given and getattr(namespace, self.dest) != value:
            parser.error(f"{flag} is given twice, with different values; keep one")
        self.is_given = True
        setattr(namespace, self.dest, value)


class YesOrNo(argparse.BooleanOptionalAction):
    """--flag or --no-flag, but not both. Its default must be None."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        flag: str | None = None,
    ) -> None:
        earlier = getattr(namespace, self.dest)
        super().__call__(parser, namespace, value, flag)
        if earlier not in (None, getattr(namespace, self.dest)):
            parser.error(f"{' and '.join(self.option_strings)} are both given; keep one")
