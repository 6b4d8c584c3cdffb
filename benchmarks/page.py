"""Write generated tables and plots into a page of the docs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Page:
    path: Path

    def fill(self, name: str, *paragraphs: str) -> None:
        """Replace what stands between `<!-- name -->` and `<!-- /name -->`."""
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        block = "\n\n".join([start, *paragraphs, end])
        pattern = f"{re.escape(start)}.*?{re.escape(end)}"
        text, found = re.subn(pattern, lambda _: block, self.path.read_text("utf-8"), flags=re.DOTALL)
        if found != 1:
            raise ValueError(f"{self.path.name} must hold {start} ... {end} once; found {found}")
        self.path.write_text(text, "utf-8")

    def plot(self, name: str, figure: Figure, description: str) -> str:
        """Save the figure, and return the Markdown that shows it."""
        file = self.path.parent / "plots" / f"{name}.png"
        file.parent.mkdir(exist_ok=True)
        figure.savefig(file, dpi=110)
        return f"![{description}](plots/{file.name})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """A Markdown table whose first `labels` columns are text and whose others are figures."""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def rounded(number: float) -> str:
    """Three significant digits, or the whole number, and never an exponent."""
    if abs(number) >= 100:
        return f"{number:,.0f}"
    return f"{number:.{1 if abs(number) >= 10 else 2 if abs(number) >= 1 else 3}f}"


def short(number: float) -> str:
    """5000000 as 5M."""
    for size, suffix in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"
