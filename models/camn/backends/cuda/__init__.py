"""The GPU's way to run a model: float16, in batches, with label maps finished on the device.

It is derived from the stored float32 graphs at load, so every model has it. All of it also runs on
the CPU provider, which is how the tests check it.
"""
