"""The CUDA back end: float16, batched backbone passes, and label maps made on the device.

It converts the stored float32 graphs as they load, so every model can use it. All of it also runs
on the CPU provider, which is how the tests check it.
"""
