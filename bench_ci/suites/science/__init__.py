"""Kernels of molecular dynamics and ocean models, written from their mathematics."""
