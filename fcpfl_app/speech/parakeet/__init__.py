"""NVIDIA's Parakeet CTC models: a FastConformer encoder that writes word pieces."""
