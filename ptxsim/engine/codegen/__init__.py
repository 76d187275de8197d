"""From steps to generated code: what an emitter sees, the memory path, handlers and fused runs."""
