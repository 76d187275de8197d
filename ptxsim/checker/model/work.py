"""Long work is a generator, so that an editor can answer requests in its pauses, or drop it after an edit."""

from collections.abc import Iterator

Work = Iterator[None]
SLICE = 2000  # statements between pauses
