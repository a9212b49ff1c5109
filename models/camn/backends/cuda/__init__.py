"""The CUDA back end: float16, batched backbone passes, and label maps made on the device.

The stored float32 graphs are converted on loading, so every model can use this back end. All of it
also runs on the CPU provider, which is how the tests check it.
"""
