"""`warplens.traceSummary`: the summary of a trace of any kind and size."""

from typing import TYPE_CHECKING, Any

import traceformats
from traceformats.symbols import abbreviations
from warplens import trace_report
from warplens.lsp import markdown
from warplens.lsp.commands.trace_reading import with_trace
from warplens.lsp.server import Server

if TYPE_CHECKING:
    from traceformats.analyses.summary import Summary

_MAX_ROWS = 200
_MAX_FILES = 20
_LONGEST_NAME = 160


async def run(server: Server, trace: object) -> dict[str, Any]:
    return await with_trace(server, trace, _report)


def _report(trace: "traceformats.Trace") -> dict[str, Any]:
    summary = traceformats.summarize(trace)
    problems = trace.complaints()
    text = "".join(f"{trace_report.printable(problem)}\n" for problem in problems)
    return {
        "markdown": _as_markdown(summary, trace.files[0].name, problems),
        "text": text + trace_report.as_text(summary, _MAX_ROWS),
        "summary": summary,
    }


def _as_markdown(summary: "Summary", title: str, problems: list[str]) -> str:
    files = ", ".join(map(markdown.code, summary["files"][:_MAX_FILES]))
    paragraphs = [f"# {markdown.escape(title)}", f"Read as {summary['format']} from {files}"]
    paragraphs += (f"> {markdown.escape(problem)}" for problem in problems)
    for table in trace_report.tables(summary, _MAX_ROWS):
        shown = abbreviations((row[-1] for row in table.rows), _LONGEST_NAME)
        rows = [
            [
                markdown.code(shown[name]) if name.strip() else "",
                *(markdown.escape(cell).replace(" ", "\u00a0") for cell in cells),
            ]
            for *cells, name in table.rows
        ]
        paragraphs += [f"## {table.title}", markdown.table([table.header[-1], *table.header[:-1]], rows)]
        if table.omitted:
            paragraphs.append(f"And {table.omitted:,} more.")
    return "\n\n".join(paragraphs) + "\n"
