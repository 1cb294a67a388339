"""Pretrained networks as describers of images, run by ONNX Runtime."""
