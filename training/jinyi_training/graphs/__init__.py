"""ONNX graphs, built over the weights that a bundle stores once."""
