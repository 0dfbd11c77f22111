"""Formatting scores for the terminal, as one line or as a table beside the paper's scores."""

import statistics
from collections.abc import Mapping
from typing import Any

from ..protocol.results import Row

# The heading and format spec of each column, by its key in a row.
COLUMNS = {
    "views": ("Views", "d"),
    "pixels": ("Size", "s"),
    "steps": ("Steps", "d"),
    "seconds": ("Seconds", ".0f"),
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "lpips": ("LPIPS", ".3f"),
    "paper_psnr": ("Paper's PSNR", ".2f"),
    "paper_ssim": ("Paper's SSIM", ".3f"),
    "paper_lpips": ("Paper's LPIPS", ".3f"),
    "paper_lego_psnr": ("Paper's lego", ".2f"),
    "paper_mean_psnr": ("Paper's mean", ".2f"),
}


def format_scores(scores: Mapping[str, Any]) -> str:
    lpips = f", LPIPS {scores['lpips']:.4f}" if "lpips" in scores else ""
    conditions = "on {views} {split} views at {size[0]}×{size[1]}, on {background}".format(**scores)
    return f"{scores['preset']}: PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.4f}{lpips} {conditions}"


def mean_row(rows: list[Row]) -> Row:
    """Average the columns that every row has, so that all the means cover the same scenes."""
    averaged = (key for key, (_, spec) in COLUMNS.items() if spec.endswith("f") and all(key in row for row in rows))
    return {key: statistics.fmean(row[key] for row in rows) for key in averaged}


def format_table(rows: list[Row], name_key: str) -> str:
    """Format rows as a table with aligned columns. `name_key` is the key of the first column."""
    rows = [row | {"pixels": "{}×{}".format(*row["size"])} if "size" in row else row for row in rows]
    # A column appears if any row has it, but the paper's LPIPS appears only if a row has its own LPIPS to compare.
    keys = [key for key in COLUMNS if any(key in row and key.replace("paper_lpips", "lpips") in row for row in rows)]
    lines = [[name_key.title(), *(COLUMNS[key][0] for key in keys)]]
    lines += [
        [_escape_unprintable(row[name_key]), *(format(row[k], COLUMNS[k][1]) if k in row else "" for k in keys)]
        for row in rows
    ]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([label.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for label, *rest in lines)


def _escape_unprintable(text: str) -> str:
    return text if text.isprintable() else ascii(text)
