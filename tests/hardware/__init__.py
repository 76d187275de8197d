"""The simulator beside a real GPU. docs/hardware-comparison.md explains how to record and replay."""
