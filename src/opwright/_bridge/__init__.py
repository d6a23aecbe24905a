"""What the torch, Paddle and JAX bridges share. Nothing here imports a framework."""
