"""Commands that show an array in two dimensions."""

from math import isfinite

from ptxsim.debug.console.commands import Console, command
from ptxsim.debug.inspection.grids import SYNTAX, Grid, grid_of
from ptxsim.debug.inspection.scope import Scope

_MOST_ROWS, _MOST_COLUMNS = 32, 16
_MAP_ROWS, _MAP_COLUMNS = 32, 64
_SHADES = "·░▒▓█"
_MARKS = {"nan": "N", "inf": "+", "-inf": "-"}


def requested_grid(console: Console, scope: Scope, request: str) -> Grid:
    plan = console.session.debuggee.plan
    buffers = plan.buffers.values() if plan else ()
    return grid_of(scope, request, {one.allocation.generic_address: one.array.shape for one in buffers})


@command("grid", SYNTAX, "stride")
def show_grid(console: Console, text: str) -> str:
    """Show an array as rows of numbers: tile, y 4x6, &a[64] 8x8 stride 128."""
    grid = requested_grid(console, console.scope, text)
    rows, columns = min(grid.rows, _MOST_ROWS), min(grid.columns, _MOST_COLUMNS)
    table = [["", *map(str, range(columns))]]
    for row in range(rows):
        elements = grid.elements[row * grid.columns :][:columns]
        table.append([f"{row}:", *grid.texts(elements, console.inspector.as_hex)])
    widths = [max(len(row[at]) for row in table if at < len(row)) for at in range(columns + 1)]
    lines = [f"{grid.expression}: {grid.summary}"]
    lines += ("  ".join(map(str.rjust, row, widths)) for row in table)
    if (rows, columns) != (grid.rows, grid.columns):
        lines.append(f"These are the first {rows} x {columns}; `heat` shows all")
    return "\n".join(lines)


@command("heat", SYNTAX, "stride")
def show_heat(console: Console, text: str) -> str:
    """Show an array as a heat map. It takes the same as `grid`."""
    grid = requested_grid(console, console.scope, text)
    height, width, cells = grid.reduced(_MAP_ROWS, _MAP_COLUMNS)
    lines = [f"{grid.expression}: {grid.summary}"]
    for number, row in enumerate(cells):
        shades = (
            _SHADES[round(grid.heat(one) * (len(_SHADES) - 1))] if isfinite(one) else _MARKS[str(one)]
            for one in row
        )
        lines.append(f"{number * height:>{len(str(grid.rows))}}: {''.join(shades)}")
    scale = f"; a cell is the mean of {height} x {width}" if height * width > 1 else ""
    return "\n".join([*lines, f"{_SHADES} low to high, N NaN, + inf, - -inf{scale}"])
