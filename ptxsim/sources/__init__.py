"""Where PTX comes from: files, nvcc, and the map from its lines back to the source."""
