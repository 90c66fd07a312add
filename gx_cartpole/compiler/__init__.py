"""This package compiles formulas into SIMD kernels, and caches them on disk."""
