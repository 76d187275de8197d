"""Finding mangled names in text, and making them readable."""

from traceformats.symbols.demangling import Symbol, demangle, demangle_all
from traceformats.symbols.distinct import distinct_names
from traceformats.symbols.finding import Occurrence, demangle_found, demangle_text, find_names, name_at
from traceformats.symbols.isolation import DemanglerUnavailable
from traceformats.symbols.layout import abbreviations, lay_out
from traceformats.symbols.signatures import short_name

__all__ = [
    "DemanglerUnavailable",
    "Occurrence",
    "Symbol",
    "abbreviations",
    "demangle",
    "demangle_all",
    "demangle_found",
    "demangle_text",
    "distinct_names",
    "find_names",
    "lay_out",
    "name_at",
    "short_name",
]
