"""The four benchmarks in PyTorch, as peers to measure trainmark against."""
