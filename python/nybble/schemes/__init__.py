"""The ways in which quantizers store a linear layer in safetensors files, a module for each."""
