"""`workspace/executeCommand`: `warplens.traceSummary` is the `run` of the module `trace_summary`."""
