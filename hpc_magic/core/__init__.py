"""Devices, buffers, queues, kernels and launches: coherence, ordering and checks, written once."""
