"""What a device and a launch consist of: memory, steps, and the records that generated code works on."""
