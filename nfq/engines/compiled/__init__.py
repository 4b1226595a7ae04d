"""The compiled engine: the reference's arithmetic as Numba kernels, with no torch at all."""
