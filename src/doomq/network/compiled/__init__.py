"""The default network in compiled kernels, for acting and learning on a CPU. tests/test_compiled.py holds it to torch.

In torch, one update is hundreds of small operations, which together take three times as long as its matrix products.
"""
